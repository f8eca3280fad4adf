add_library(laneway_metrics STATIC exporter.cc histogram.cc)
target_link_libraries(laneway_metrics PUBLIC laneway_schedule PRIVATE prometheus-cpp::pull)
target_compile_definitions(laneway_metrics PRIVATE
  LANEWAY_CUDA_VERSION="$<IF:$<BOOL:${LANEWAY_CUDA}>,${CUDAToolkit_VERSION},none>")
