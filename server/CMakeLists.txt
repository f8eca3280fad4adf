add_subdirectory(config)
add_subdirectory(schedule)
add_subdirectory(metrics)
add_subdirectory(pool)
add_subdirectory(pool/mps)
add_subdirectory(rpc)

add_library(laneway_server STATIC commands.cc serve.cc stop_signals.cc)
# With the C library's allocator, a saturated server is a fifth slower.
find_library(LANEWAY_TCMALLOC tcmalloc_minimal REQUIRED)
target_link_libraries(laneway_server
  PRIVATE laneway_rpc laneway_protocol spdlog::spdlog CLI11::CLI11 ${LANEWAY_TCMALLOC})
