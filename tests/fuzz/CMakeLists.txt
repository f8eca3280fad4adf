# Each NAME_target.cc is part of fuzz_test and, under LANEWAY_SANITIZE=fuzz, the fuzzer fuzz_NAME.

laneway_test(fuzz_test
  SOURCES channel_target.cc config_target.cc files_target.cc http_target.cc replay_test.cc
          request_target.cc
  LIBRARIES laneway_mlp_network laneway_server_grpc laneway_server_http
            nlohmann_json::nlohmann_json ZLIB::ZLIB)

# laneway_fuzzer(NAME FUNCTION LIBRARY...). In other builds it is only there for the linter to see.
function(laneway_fuzzer name function)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzzer.cc ${name}_target.cc)
  target_compile_definitions(fuzz_${name} PRIVATE LANEWAY_FUZZ_TARGET=${function})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

laneway_fuzzer(channel ChannelTarget laneway_server_control)
laneway_fuzzer(config ConfigTarget laneway_server_models)
laneway_fuzzer(files FilesTarget laneway_mlp_network)
laneway_fuzzer(http HttpTarget laneway_server_http nlohmann_json::nlohmann_json)
laneway_fuzzer(request RequestTarget laneway_server_grpc ZLIB::ZLIB)
