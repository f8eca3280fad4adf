# The headers that a handler is built against.
add_library(laneway_handler INTERFACE)
target_include_directories(laneway_handler INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(laneway_handler INTERFACE cxx_std_17 cuda_std_17)

add_subdirectory(lanes)
if(LANEWAY_SERVER)
  if(LANEWAY_CUDA)
    add_subdirectory(launch_gates)
  endif()
  add_subdirectory(probe)
  add_subdirectory(worker)
  add_subdirectory(handlers/demo)
  add_subdirectory(handlers/onnx)
  add_subdirectory(python)
endif()
