add_library(laneway_worker STATIC
  batch_plan.cc capture_thread.cc cpu_device.cc cpu_gate.cc lifeline.cc execution_context.cc
  graph_cache.cc lane_thread.cc model.cc placed_model.cc shape_admission.cc stall_guard.cc
  thread_team.cc trace.cc worker.cc)
target_link_libraries(laneway_worker PUBLIC laneway_core laneway_handler ${CMAKE_DL_LIBS})
if(LANEWAY_CUDA)
  target_sources(laneway_worker PRIVATE
    cuda/cuda_device.cc cuda/cuda_lane.cc cuda/cuda_slots.cc cuda/staging.cu)
  target_compile_definitions(laneway_worker PRIVATE LANEWAY_NVTX)
  target_link_libraries(laneway_worker PRIVATE laneway_lanes launch-gates)
else()
  target_sources(laneway_worker PRIVATE no_cuda.cc)
endif()

add_executable(laneway-worker main.cc unpack_hook.cc)
target_link_options(laneway-worker PRIVATE LINKER:--export-dynamic-symbol=mkdtemp)
target_link_libraries(laneway-worker PRIVATE laneway_worker laneway_neighbours)
set_target_properties(laneway-worker PROPERTIES
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${LANEWAY_PRIVATE_DIR})
install(TARGETS laneway-worker DESTINATION ${LANEWAY_PRIVATE_DIR})
laneway_join_sources(laneway_worker)
