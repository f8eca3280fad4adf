add_subdirectory(config)

laneway_test(server_test
  SOURCES metrics/histogram_test.cc rpc/pollers_test.cc schedule/classifier_test.cc
          schedule/lane_scheduler_test.cc
  LIBRARIES laneway_protocol laneway_schedule)
set_target_properties(server_test PROPERTIES UNITY_BUILD ON)
