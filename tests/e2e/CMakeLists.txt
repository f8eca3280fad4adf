# What the Python tests load into a server.
laneway_test_library(scripted scripted_handler.cc)
laneway_test_library(old_driver old_driver.c)
laneway_test_library(mps_driver mps_driver.c)
laneway_test_library(throwing throwing_handler.cc)
laneway_test_library(partial partial_handler.cc)
laneway_test_library(faulty faulty_handler.c)
laneway_test_library(unresolved faulty_handler.c)
target_compile_definitions(unresolved PRIVATE FAULTY_UNRESOLVED)
if(LANEWAY_CUDA)
  # Python loads it, and has no sanitizer's runtime.
  laneway_test_library(gated_driver gated_driver.cc)
  target_include_directories(gated_driver SYSTEM PRIVATE
    $<TARGET_PROPERTY:launch-gates,INCLUDE_DIRECTORIES>)
  target_compile_options(gated_driver PRIVATE -fno-sanitize=all)
  target_link_options(gated_driver PRIVATE -fno-sanitize=all)
endif()
