add_library(laneway_neighbours STATIC neighbours.cc)
target_link_libraries(laneway_neighbours PUBLIC laneway_core PRIVATE ${CMAKE_DL_LIBS})

add_executable(laneway-probe card.cc main.cc)
target_link_libraries(laneway-probe
  PRIVATE laneway_neighbours nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
if(LANEWAY_CUDA)
  target_sources(laneway-probe PRIVATE cuda/experiments.cc cuda/kernel.cu cuda/work.cc)
  target_link_libraries(laneway-probe PRIVATE laneway_lanes)
else()
  target_sources(laneway-probe PRIVATE no_cuda.cc)
endif()
set_target_properties(laneway-probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${LANEWAY_PRIVATE_DIR})
install(TARGETS laneway-probe DESTINATION ${LANEWAY_PRIVATE_DIR})
laneway_join_sources(laneway-probe)
