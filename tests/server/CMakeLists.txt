add_subdirectory(config)
add_subdirectory(tools)

laneway_test(server_test
  SOURCES metrics/histogram_test.cc rpc/shedding_test.cc rpc/tls_test.cc
          rpc/typed_contents_test.cc rpc/wire_request_test.cc
  LIBRARIES laneway_protocol)
# What runs on several threads without gRPC, and so can run under ThreadSanitizer too.
laneway_test(threads_test
  SOURCES pool/dispatcher_test.cc pool/sliced_message_test.cc rpc/intake_test.cc rpc/pollers_test.cc
  LIBRARIES laneway_pool laneway_sockets laneway_worker)
add_dependencies(threads_test laneway_echo)
laneway_test(schedule_test
  SOURCES schedule/blame_test.cc schedule/classifier_test.cc
          schedule/controller_change_test.cc schedule/controller_test.cc
          schedule/cost_model_test.cc schedule/costs_test.cc schedule/lane_scheduler_test.cc
          schedule/simulated_gpu.cc schedule/simulated_gpu_test.cc schedule/simulated_server.cc
          schedule/prices_test.cc schedule/target_watch_test.cc schedule/workers_test.cc
          schedule/controller_property_test.cc schedule/scheduler_property_test.cc
          schedule/controller_timing_test.cc
  LIBRARIES laneway_schedule)
# The simulated GPU takes the bounds of a pause from laneway/gate.h.
target_include_directories(schedule_test PRIVATE ${PROJECT_SOURCE_DIR}/gpu/include)
