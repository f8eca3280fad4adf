add_library(laneway_histogram STATIC histogram.cc)
target_link_libraries(laneway_histogram PUBLIC laneway_core)

add_library(laneway_metrics STATIC exporter.cc)
target_link_libraries(laneway_metrics PUBLIC laneway_state PRIVATE prometheus-cpp::pull)
target_compile_definitions(laneway_metrics PRIVATE
  LANEWAY_CUDA_VERSION="$<IF:$<BOOL:${LANEWAY_CUDA}>,${CUDAToolkit_VERSION},none>")
