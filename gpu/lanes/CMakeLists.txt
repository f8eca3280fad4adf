if(NOT LANEWAY_CUDA)
  return()
endif()

add_library(laneway_lanes STATIC driver.cc green.cc lanes.cc partition.cc)
target_include_directories(laneway_lanes PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(laneway_lanes
  PUBLIC laneway_types laneway_handler CUDA::cudart_static
  PRIVATE ${CMAKE_DL_LIBS})
