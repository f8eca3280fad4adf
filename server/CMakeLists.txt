# Each folder is one library, and may include only the folders whose libraries it links, directly or
# through another.
function(laneway_server_part name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PUBLIC;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/heap_[a-z]+\\.cc$")
  set(target laneway_server_${name})
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC laneway_core ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  laneway_join_sources(${target})

  set(allowed ${name})
  foreach(used IN LISTS arg_USES)
    target_link_libraries(${target} PUBLIC laneway_server_${used})
    get_target_property(through laneway_server_${used} LANEWAY_MAY_INCLUDE)
    list(APPEND allowed ${through})
  endforeach()
  set_target_properties(${target} PROPERTIES LANEWAY_MAY_INCLUDE "${allowed}")
  list(JOIN allowed "|" pattern)
  file(GLOB files CONFIGURE_DEPENDS ${name}/*)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}.includes)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${files} VERBATIM
    COMMENT "Checking the includes of server/${name}"
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/${name} -DALLOWED=${pattern}
            -DSTAMP=${stamp} -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  add_custom_target(${target}_includes DEPENDS ${stamp})
  add_dependencies(${target} ${target}_includes)
endfunction()

# yaml-cpp 0.8 moved its target into a namespace.
laneway_server_part(config PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>
  laneway_pbtxt nlohmann_json::nlohmann_json)
laneway_server_part(metrics PUBLIC prometheus-cpp::core)
laneway_server_part(models USES config metrics PUBLIC absl::function_ref)
laneway_server_part(control USES models)
laneway_server_part(workers USES control PUBLIC laneway_mps PRIVATE spdlog::spdlog)
laneway_server_part(lanes USES workers PUBLIC absl::flat_hash_map PRIVATE spdlog::spdlog)
laneway_server_part(service USES lanes PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
laneway_server_part(net USES config metrics
  PUBLIC absl::flat_hash_map PRIVATE laneway_pem spdlog::spdlog ZLIB::ZLIB)
laneway_server_part(protocol USES service net PUBLIC laneway_proto)
laneway_server_part(grpc USES protocol PUBLIC laneway_services PRIVATE spdlog::spdlog)
laneway_server_part(http USES protocol PRIVATE Boost::headers OpenSSL::SSL simdjson::simdjson)
laneway_server_part(app USES grpc http PRIVATE gRPC::gpr spdlog::spdlog CLI11::CLI11 ZLIB::ZLIB)

target_compile_definitions(laneway_server_service PRIVATE
  LANEWAY_CUDA_VERSION="$<IF:$<BOOL:${LANEWAY_CUDA}>,${CUDAToolkit_VERSION},none>")
# These two stay objects of their own: one needs the kernel's TCP header in place of the C library's,
# and the other replaces functions of the C library in whatever links it.
set_source_files_properties(net/client_socket.cc grpc/transfer_hook.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Boost and simdjson are slow to compile, so each is in one unit.
set_target_properties(laneway_server_http PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(http_sources laneway_server_http SOURCES)
set_source_files_properties(${http_sources} PROPERTIES UNITY_GROUP routes)
set_source_files_properties(http/connection.cc http/event_loop.cc http/request_parser.cc http/server.cc
  PROPERTIES UNITY_GROUP boost)

# Only these read a config.pbtxt, and so need Protobuf's and JSON's headers.
set_target_properties(laneway_server_config PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(config_sources laneway_server_config SOURCES)
set_source_files_properties(${config_sources} PROPERTIES UNITY_GROUP keys)
set_source_files_properties(config/pbtxt.cc config/pbtxt_settings.cc config/pbtxt_tensors.cc
  config/repository.cc PROPERTIES UNITY_GROUP pbtxt)

if(LANEWAY_SANITIZE)
  target_sources(laneway_server_app PRIVATE app/heap_sanitizer.cc)
else()
  # With the C library's allocator, a saturated server is a fifth slower.
  find_library(LANEWAY_TCMALLOC tcmalloc_minimal REQUIRED)
  target_sources(laneway_server_app PRIVATE app/heap_tcmalloc.cc)
  target_link_libraries(laneway_server_app PRIVATE ${LANEWAY_TCMALLOC})
endif()
