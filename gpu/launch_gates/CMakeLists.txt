# The launch gates. The library is loaded into other people's programs, so it needs only the C
# library, and finds the driver, CUPTI and cuBLAS at run time.
if(NOT TARGET CUDA::cupti)
  message(FATAL_ERROR "This CUDA Toolkit has no CUPTI, which the launch gates need. Install its "
    "package: cuda-cupti-dev, or libcupti-dev.\n${laneway_cpu_advice}")
endif()
set(private_dir ${PROJECT_BINARY_DIR}/${LANEWAY_PRIVATE_DIR})
set(cupti libcupti.so.${CUDAToolkit_VERSION_MAJOR})
file(REAL_PATH ${CUDA_cupti_LIBRARY} cupti_file)
configure_file(${cupti_file} ${private_dir}/${cupti} COPYONLY)

add_library(launch-gates SHARED
  callbacks.cc cublas.cc cublas_lt.cc entry.cc gating.cc graph_gates.cc membership.cc
  stall_calls.cc stalls.cc timings.cc)
set_target_properties(launch-gates PROPERTIES
  PREFIX "" CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${private_dir}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_definitions(launch-gates PRIVATE LANEWAY_CUPTI="${cupti}")
target_compile_options(launch-gates PRIVATE -fno-sanitize=all)
target_include_directories(launch-gates PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(launch-gates SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
  $<TARGET_PROPERTY:CUDA::cupti,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(launch-gates PRIVATE laneway_handler Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(launch-gates PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc
  LINKER:--exclude-libs,ALL LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS launch-gates DESTINATION ${LANEWAY_PRIVATE_DIR})
install(FILES ${private_dir}/${cupti} DESTINATION ${LANEWAY_PRIVATE_DIR})
laneway_join_sources(launch-gates)
