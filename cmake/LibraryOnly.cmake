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

# The public headers of core/, without the rest of it, which needs Abseil.
add_library(laneway_types INTERFACE)
target_include_directories(laneway_types INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include> $<INSTALL_INTERFACE:include>)

add_subdirectory(gpu)
include(Package)
