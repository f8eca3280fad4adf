cmake_minimum_required(VERSION 3.25)
project(lanes_example LANGUAGES CXX CUDA)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
find_package(laneway REQUIRED COMPONENTS lanes)

add_library(work STATIC work/orbits.cu work/products.cu work/request.cu work/timing.cc)
target_link_libraries(work PUBLIC CUDA::cublas Threads::Threads PRIVATE laneway::handler)

add_executable(two_streams two_streams.cc)
target_link_libraries(two_streams PRIVATE work laneway::lanes)

add_executable(measure measure/calls.cu measure/main.cc measure/settings.cc)
target_link_libraries(measure PRIVATE work laneway::lanes)
