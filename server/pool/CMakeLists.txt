add_library(laneway_pool STATIC
  dispatcher.cc lane_dispatcher.cc message.cc sliced_message.cc supervisor.cc task_thread.cc
  worker_process.cc)
target_link_libraries(laneway_pool
  PUBLIC laneway_schedule laneway_metrics absl::flat_hash_map
  PRIVATE spdlog::spdlog)
laneway_join_sources(laneway_pool)
