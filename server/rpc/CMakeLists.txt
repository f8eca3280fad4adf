# The threads that poll or parse, and the sockets beneath gRPC.
add_library(laneway_sockets STATIC
  connections.cc intake.cc keeper.cc pollers.cc shedding.cc socket_watch.cc)
target_link_libraries(laneway_sockets PUBLIC laneway_pool absl::flat_hash_map PRIVATE spdlog::spdlog)

# Reads and validates an inference request.
add_library(laneway_request STATIC
  field_count.cc payload.cc regions.cc request.cc typed_contents.cc wire_request.cc)
target_link_libraries(laneway_request PUBLIC laneway_core laneway_proto PRIVATE ZLIB::ZLIB)

# The rest of the protocol's messages, with no gRPC.
add_library(laneway_protocol STATIC
  describe.cc inference.cc reflection.cc reply.cc repository.cc status.cc tls.cc)
target_link_libraries(laneway_protocol
  PUBLIC laneway_config laneway_pool laneway_request laneway_sockets
  PRIVATE laneway_pem)

add_library(laneway_rpc STATIC
  calls.cc floor.cc front_end.cc health.cc infer_call.cc infer_stream.cc methods.cc stream_call.cc
  transport.cc)
target_link_libraries(laneway_rpc PUBLIC laneway_pool PRIVATE laneway_protocol laneway_services)
laneway_join_sources(laneway_request laneway_protocol laneway_rpc)
