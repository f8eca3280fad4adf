find_package(CUDAToolkit REQUIRED)
add_executable(shared_by_target)
target_link_libraries(shared_by_target PRIVATE consumer laneway::lanes CUDA::cudart)
