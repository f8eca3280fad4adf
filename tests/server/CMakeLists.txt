# laneway_server_test(NAME FOLDER... LIBRARIES ...) builds the tests of some parts of the server.
function(laneway_server_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_UNPARSED_ARGUMENTS})
  laneway_test(${name} SOURCES ${sources} LIBRARIES ${arg_LIBRARIES})
endfunction()

laneway_server_test(config_test config LIBRARIES laneway_server_models)
laneway_server_test(control_test control metrics models LIBRARIES laneway_server_control)
# The simulated GPU takes the bounds of a pause from laneway/gate.h.
target_include_directories(control_test PRIVATE ${PROJECT_SOURCE_DIR}/gpu/include)
target_compile_definitions(control_test PRIVATE
  LANEWAY_TRACES="${CMAKE_CURRENT_SOURCE_DIR}/control/traces")
# What runs on several threads without gRPC, and so can run under ThreadSanitizer too.
laneway_server_test(threads_test app lanes service workers
  LIBRARIES laneway_server_service laneway_worker)
target_sources(threads_test PRIVATE grpc/pollers_test.cc
  ${PROJECT_SOURCE_DIR}/server/grpc/pollers.cc ${PROJECT_SOURCE_DIR}/server/grpc/transfer_hook.cc)
add_dependencies(threads_test laneway_echo)
laneway_test(front_ends_test
  SOURCES grpc/eviction_test.cc grpc/tls_test.cc grpc/typed_contents_test.cc grpc/wire_request_test.cc
          http/parser_memory_test.cc
  LIBRARIES laneway_server_grpc laneway_server_http)
