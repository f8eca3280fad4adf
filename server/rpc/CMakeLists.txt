# The threads that poll, and the sockets beneath gRPC.
add_library(laneway_sockets STATIC connections.cc keeper.cc pollers.cc shedding.cc socket_watch.cc)
target_link_libraries(laneway_sockets PUBLIC laneway_state absl::flat_hash_map PRIVATE spdlog::spdlog)

# The protocol's messages, with no gRPC.
add_library(laneway_protocol STATIC
  describe.cc field_count.cc inference.cc intake.cc payload.cc reflection.cc regions.cc reply.cc
  repository.cc request.cc status.cc tls.cc typed_contents.cc wire_request.cc)
target_link_libraries(laneway_protocol
  PUBLIC laneway_config laneway_pool laneway_proto laneway_sockets
  PRIVATE OpenSSL::Crypto ZLIB::ZLIB)

add_library(laneway_rpc STATIC
  calls.cc floor.cc front_end.cc health.cc infer_call.cc infer_stream.cc methods.cc stream_call.cc
  transport.cc)
target_link_libraries(laneway_rpc PUBLIC laneway_pool PRIVATE laneway_protocol laneway_services)
laneway_join_sources(laneway_protocol laneway_rpc)
