# laneway_proto holds the messages and laneway_services the gRPC stubs, so that code which only
# reads messages compiles without gRPC's headers.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(name inference control health reflection wire_request)
  set(stem ${generated}/proto/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h ${stem}.desc
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
            --descriptor_set_out=${stem}.desc
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto
    VERBATIM)
endforeach()
file(MAKE_DIRECTORY ${generated}/proto)

set(stem ${generated}/proto)
add_library(laneway_proto STATIC
  ${stem}/control.pb.cc ${stem}/health.pb.cc ${stem}/inference.pb.cc ${stem}/reflection.pb.cc
  ${stem}/wire_request.pb.cc)
target_include_directories(laneway_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(laneway_proto PUBLIC protobuf::libprotobuf)

add_library(laneway_services STATIC ${stem}/control.grpc.pb.cc ${stem}/inference.grpc.pb.cc)
target_link_libraries(laneway_services PUBLIC laneway_proto gRPC::grpc++)

add_custom_command(OUTPUT ${stem}/repository.pb.cc ${stem}/repository.pb.h DEPENDS repository.proto
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/repository.proto
  VERBATIM)
add_library(laneway_pbtxt STATIC ${stem}/repository.pb.cc)
target_include_directories(laneway_pbtxt SYSTEM PUBLIC ${generated})
target_link_libraries(laneway_pbtxt PUBLIC protobuf::libprotobuf)
set_target_properties(laneway_proto laneway_services laneway_pbtxt
  PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
