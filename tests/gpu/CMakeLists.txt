add_library(laneway_harness STATIC harness.cc)
target_link_libraries(laneway_harness PUBLIC laneway_worker)

add_subdirectory(handlers)
