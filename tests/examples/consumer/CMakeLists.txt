# One program for each way of linking the CUDA runtime. Laneway is the installed package, or with
# LANEWAY_SOURCE a subdirectory.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(LANEWAY_SOURCE)
  add_subdirectory(${LANEWAY_SOURCE} laneway)
else()
  find_package(laneway REQUIRED COMPONENTS lanes)
endif()

add_library(consumer OBJECT consumer.cc)
target_link_libraries(consumer PRIVATE laneway::lanes)

add_executable(static_runtime)
target_link_libraries(static_runtime PRIVATE consumer laneway::lanes)

add_executable(shared_by_property)
set_target_properties(shared_by_property PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
target_link_libraries(shared_by_property PRIVATE consumer laneway::lanes)

# Apart, so that the programs above are known to need no find_package(CUDAToolkit) of their own.
add_subdirectory(explicit)
