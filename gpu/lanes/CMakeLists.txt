if(NOT LANEWAY_CUDA)
  return()
endif()

# A command, not the CUDA language, which every project that links the library would have to enable.
set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/gate_kernels.fatbin)
set(headers ${PROJECT_SOURCE_DIR}/gpu/include)
# In conda's toolkits, the nvcc that CMake finds from the compiler is a link that does not work.
if(CMAKE_CUDA_COMPILER_ID STREQUAL NVIDIA)
  set(nvcc ${CMAKE_CUDA_COMPILER})
elseif(CUDAToolkit_NVCC_EXECUTABLE)
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE})
else()
  message(FATAL_ERROR "This CUDA Toolkit has no nvcc, which builds the gates' kernels")
endif()
if(NOT CMAKE_CUDA_COMPILER_LOADED)
  set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}")
  if(NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER "$ENV{CUDAHOSTCXX}")
  endif()
endif()
separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
add_custom_command(OUTPUT ${fatbin}
  COMMAND ${nvcc} -fatbin -arch=all-major -Wno-deprecated-gpu-targets
          -std=c++17 $<$<BOOL:${CMAKE_CUDA_HOST_COMPILER}>:-ccbin=${CMAKE_CUDA_HOST_COMPILER}>
          ${flags} -I${headers} -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/gate_kernels.cu
  DEPENDS gate_kernels.cu ${headers}/laneway/gate.cuh ${headers}/laneway/gate.h
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(laneway_lanes STATIC
  driver.cc gates.cc graph_edit.cc green.cc hardware_queues.cc lanes.cc partition.cc)
set_source_files_properties(gates.cc PROPERTIES OBJECT_DEPENDS ${fatbin})
target_compile_definitions(laneway_lanes PRIVATE LANEWAY_GATE_FATBIN="${fatbin}")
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
