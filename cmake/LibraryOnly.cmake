# The build without the server: laneway::lanes and laneway::handler, which need a C++ compiler and
# the CUDA Toolkit alone.

if(LANEWAY_TESTS)
  message(FATAL_ERROR "LANEWAY_TESTS needs LANEWAY_SERVER")
endif()
# Inside another project, the build type and the warnings are that project's to choose.
if(PROJECT_IS_TOP_LEVEL)
  include(Settings)
endif()

find_package(CUDAToolkit 12.0 REQUIRED)
set(LANEWAY_CUDA ON)

add_subdirectory(core/include)  # The rest of core/ needs Abseil.
add_subdirectory(gpu)
include(Package)
