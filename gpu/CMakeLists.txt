# The headers that a handler is built against.
add_library(laneway_handler INTERFACE)
target_include_directories(laneway_handler INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

add_subdirectory(lanes)
add_subdirectory(worker)
add_subdirectory(handlers)
