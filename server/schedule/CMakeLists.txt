add_library(laneway_schedule STATIC classifier.cc lane_scheduler.cc)
target_link_libraries(laneway_schedule PUBLIC laneway_core absl::function_ref)
