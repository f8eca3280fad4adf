add_library(laneway_pool STATIC
  dispatcher.cc lane_dispatcher.cc lane_workers.cc message.cc reloader.cc sliced_message.cc
  supervisor.cc task_thread.cc worker_pool.cc worker_process.cc worker_setup.cc)
target_link_libraries(laneway_pool
  PUBLIC laneway_mps laneway_state absl::flat_hash_map
  PRIVATE spdlog::spdlog)
laneway_join_sources(laneway_pool)
