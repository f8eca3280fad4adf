# The onnx handler. It links to no ONNX Runtime, and loads the one that pip installed.

set(stem ${PROJECT_BINARY_DIR}/generated/proto/onnx_model)
add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}/generated
          ${PROJECT_SOURCE_DIR}/proto/onnx_model.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/onnx_model.proto
  VERBATIM)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

# The parts that need no header of ONNX Runtime's.
add_library(laneway_onnx_graph STATIC contained.cc graph.cc lookups.cc ${stem}.pb.cc)
target_include_directories(laneway_onnx_graph SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(laneway_onnx_graph PUBLIC laneway_core protobuf::libprotobuf-lite)
set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)

include(Onnx)
set(private_dir ${PROJECT_BINARY_DIR}/${LANEWAY_PRIVATE_DIR})
if(NOT laneway_onnx_headers)
  file(REMOVE ${private_dir}/onnx-handler.so)
  return()
endif()

add_library(laneway_onnx MODULE
  cpu_lane.cc handler.cc index_check.cc lengths.cc network.cc plan.cc ports.cc runtime.cc samples.cc
  session.cc settings.cc survey.cc values.cc)
target_include_directories(laneway_onnx SYSTEM PRIVATE ${laneway_onnx_headers})
target_link_libraries(laneway_onnx PRIVATE laneway_onnx_graph laneway_handler ${CMAKE_DL_LIBS})
target_link_options(laneway_onnx PRIVATE LINKER:--exclude-libs,ALL)
if(LANEWAY_CUDA)
  target_sources(laneway_onnx PRIVATE cuda_lane.cc host_copies.cc kernels.cu)
  target_link_libraries(laneway_onnx PRIVATE laneway_lanes)

  add_library(laneway_onnx_set_device MODULE set_device.cc)
  target_include_directories(laneway_onnx_set_device SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(laneway_onnx_set_device PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(laneway_onnx_set_device PROPERTIES
    PREFIX "" OUTPUT_NAME onnx-set-device LIBRARY_OUTPUT_DIRECTORY ${private_dir})
  add_dependencies(laneway_onnx laneway_onnx_set_device)
  install(TARGETS laneway_onnx_set_device DESTINATION ${LANEWAY_PRIVATE_DIR})
else()
  target_sources(laneway_onnx PRIVATE no_cuda.cc)
endif()
set_target_properties(laneway_onnx PROPERTIES
  PREFIX "" OUTPUT_NAME onnx-handler LIBRARY_OUTPUT_DIRECTORY ${private_dir})
laneway_join_sources(laneway_onnx)
add_dependencies(laneway_handlers laneway_onnx)

configure_file(locate_onnxruntime.py ${private_dir}/locate_onnxruntime.py COPYONLY)
install(TARGETS laneway_onnx DESTINATION ${LANEWAY_PRIVATE_DIR})
install(FILES locate_onnxruntime.py DESTINATION ${LANEWAY_PRIVATE_DIR})
