# The protocol's messages, with no gRPC.
add_library(laneway_protocol STATIC
  describe.cc intake.cc pollers.cc reply.cc request.cc socket_watch.cc status.cc typed_contents.cc
  wire_request.cc)
target_link_libraries(laneway_protocol PUBLIC laneway_config laneway_pool laneway_proto)

add_library(laneway_rpc STATIC describe_call.cc floor.cc front_end.cc infer_call.cc transport.cc)
target_link_libraries(laneway_rpc PUBLIC laneway_pool PRIVATE laneway_protocol laneway_services)
laneway_join_sources(laneway_rpc)
