# Sets LANEWAY_CUDA, and enables the language when there is a toolkit.

include(CheckLanguage)
option(LANEWAY_CUDA "Build the cuda device when nvcc is found" ON)
if(LANEWAY_CUDA)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(LANEWAY_CUDA OFF)
  endif()
endif()
if(NOT LANEWAY_CUDA)
  message(STATUS "No nvcc: this build has the cpu device only")
  return()
endif()

set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "")
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 17)
find_package(CUDAToolkit REQUIRED)
