if(NOT LANEWAY_CUDA)
  return()
endif()

add_library(laneway_lanes STATIC driver.cc green.cc hardware_queues.cc lanes.cc partition.cc)
set_target_properties(laneway_lanes PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(laneway_lanes PRIVATE cxx_std_20)
target_include_directories(laneway_lanes PRIVATE ${PROJECT_SOURCE_DIR})

# The library uses whichever CUDA runtime its program does, as CUDA_RUNTIME_LIBRARY names it: a
# second runtime would keep its own last error and its own list of kernels.
set(runtime $<UPPER_CASE:$<TARGET_PROPERTY:CUDA_RUNTIME_LIBRARY>>)
target_link_libraries(laneway_lanes
  PUBLIC laneway_types laneway_handler CUDA::toolkit
  INTERFACE $<$<STREQUAL:${runtime},SHARED>:CUDA::cudart>
            $<$<OR:$<STREQUAL:${runtime},STATIC>,$<STREQUAL:${runtime},>>:CUDA::cudart_static>
  PRIVATE ${CMAKE_DL_LIBS})
