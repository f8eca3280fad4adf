# The torch handler. It is a project of its own because it builds against the user's PyTorch, and
# needs no library of Laneway's. docs/pytorch.md gives the commands.
cmake_minimum_required(VERSION 3.25)
project(laneway_torch LANGUAGES CXX)

set(PYTHON python3 CACHE STRING "A Python that can import torch")
set(LANEWAY_ROOT ${PROJECT_BINARY_DIR} CACHE PATH
  "The Laneway build folder or installed prefix whose lib/laneway gets the handler")
option(LANEWAY_CUDA "Build for the cuda device too, if this PyTorch has CUDA" ON)
option(LANEWAY_WERROR "Treat compiler warnings as errors" OFF)

# find_package(Torch) would insist on a CUDA compiler that matches, though nothing here uses one.
execute_process(COMMAND ${PYTHON} ${PROJECT_SOURCE_DIR}/locate_torch.py
  OUTPUT_FILE ${PROJECT_BINARY_DIR}/torch.cmake RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "'${PYTHON}' has no usable PyTorch. Set PYTHON to a Python that has one.")
endif()
include(${PROJECT_BINARY_DIR}/torch.cmake)
find_package(nlohmann_json REQUIRED)

function(laneway_build_against_torch target file)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${LANEWAY_ROOT}/lib/laneway
    CXX_STANDARD 20 CXX_EXTENSIONS OFF CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    COMPILE_WARNING_AS_ERROR ${LANEWAY_WERROR} EXPORT_COMPILE_COMMANDS ON
    BUILD_RPATH "${TORCH_LIBRARY_DIRS}")
  # The time goes on libtorch's own code, so optimising this harder would only slow the build.
  target_compile_options(${target} PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)
  target_compile_definitions(${target} PRIVATE NDEBUG _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI})
  cmake_path(SET gpu NORMALIZE ${PROJECT_SOURCE_DIR}/../../)
  target_include_directories(${target} PRIVATE ${gpu}.. ${gpu}include)
  target_include_directories(${target} SYSTEM PRIVATE ${TORCH_INCLUDE_DIRS})
  target_link_directories(${target} PRIVATE ${TORCH_LIBRARY_DIRS})
  # For the wheel, whose loader finds PyTorch at run time. Installing removes the rpath.
  install(TARGETS ${target} DESTINATION lib/laneway)
endfunction()

add_library(laneway_torch MODULE
  script_program.cc script_analysis.cc package_program.cc script_values.cc survey.cc handler.cc
  plan.cc program.cc network.cc samples.cc tf32.cc package_names.cc package_source.cc
  package_sizes.cc sizes.cc settings.cc binding.cc cpu_lane.cc errors.cc filled_memory.cc
  ../../../core/base/file_kind.cc ../../../core/tensor/named_size.cc)
laneway_build_against_torch(laneway_torch torch-handler)
# Libraries register operators as they load, and a package expects libtorch.so to be loaded. The
# old kind of rpath also serves the libraries that these open later, such as NVRTC's.
target_link_options(laneway_torch PRIVATE
  LINKER:--no-as-needed LINKER:--disable-new-dtags LINKER:--no-undefined)
target_link_libraries(laneway_torch PRIVATE torch torch_cpu c10 :libgomp.so.1
  nlohmann_json::nlohmann_json)

if(TORCH_CUDA_MAJOR AND LANEWAY_CUDA)
  # PyTorch's wheels bring every CUDA header but those in crt/.
  find_program(NVCC nvcc PATHS /usr/local/cuda/bin)
  cmake_path(GET NVCC PARENT_PATH nvcc_folder)
  find_path(CUDA_HEADERS crt/host_defines.h HINTS ${nvcc_folder}/../include /usr/local/cuda/include)
endif()
if(TORCH_CUDA_MAJOR AND LANEWAY_CUDA AND CUDA_HEADERS)
  message(NOTICE "Building against PyTorch ${TORCH_VERSION}, for the cuda and cpu devices.")
  target_sources(laneway_torch PRIVATE cuda_lane.cc eager_attention.cc)
  target_include_directories(laneway_torch SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(laneway_torch PRIVATE torch_cuda c10_cuda
    :libcudart.so.${TORCH_CUDA_MAJOR} :libcublas.so.${TORCH_CUDA_MAJOR})

  # The launch gates load this by PyTorch's release, and define what it leaves undefined.
  add_library(laneway_torch_cuts MODULE
    cuts/attention.cc cuts/batch_norm.cc cuts/convolution.cc cuts/determinism.cc cuts/rows.cc)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+\\.[0-9]+" release ${TORCH_VERSION})
  laneway_build_against_torch(laneway_torch_cuts torch-cuts-${release})
  set_target_properties(laneway_torch_cuts PROPERTIES UNITY_BUILD ON)
  target_link_libraries(laneway_torch_cuts PRIVATE torch_cpu c10)
else()
  message(NOTICE "Building against PyTorch ${TORCH_VERSION}, for the cpu device alone. The cuda "
    "device takes a PyTorch with CUDA, and the CUDA Toolkit's nvcc on PATH.")
  target_sources(laneway_torch PRIVATE no_cuda.cc)
endif()
