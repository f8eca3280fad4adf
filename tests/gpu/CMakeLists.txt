add_library(laneway_harness STATIC harness.cc)
target_link_libraries(laneway_harness PUBLIC laneway_worker)

add_subdirectory(handlers)

laneway_test(worker_test SOURCES worker/batch_plan_test.cc worker/cuda_lane_test.cc
                                 worker/overlap_trial_test.cc worker/shape_admission_test.cc
                                 worker/stall_guard_test.cc worker/warm_launches_test.cc
                                 launch_gates/arithmetic_test.cc
                         LIBRARIES laneway_harness)
if(LANEWAY_CUDA)
  laneway_test_library(probe worker/probe_handler.cu)
  laneway_test_library(capturing_probe worker/probe_handler.cu)
  target_compile_definitions(capturing_probe PRIVATE PROBE_CAPTURES_ITSELF)
  laneway_test_library(stalling worker/stalling_handler.cu)
  add_dependencies(worker_test probe capturing_probe stalling)

  laneway_test(lanes_test
    SOURCES lanes/gates_test.cc lanes/kernels.cu lanes/lanes_test.cc lanes/partition_test.cc
    LIBRARIES laneway_lanes)

  # Plain CUDA programs, for tests/torch/test_gated_programs.py to run under the launch gates.
  foreach(stream legacy per-thread)
    add_executable(launches-${stream} launch_gates/launches.cu)
    target_compile_options(launches-${stream} PRIVATE --default-stream=${stream})
    set_target_properties(launches-${stream} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  endforeach()

  add_subdirectory(stand_in)
endif()
