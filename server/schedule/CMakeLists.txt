add_library(laneway_schedule STATIC
  blame.cc classifier.cc controller.cc cost_model.cc costs.cc lane_scheduler.cc prices.cc
  setting_search.cc target_watch.cc)
target_link_libraries(laneway_schedule PUBLIC laneway_core absl::function_ref)
laneway_join_sources(laneway_schedule)
