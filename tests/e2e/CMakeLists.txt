# What the Python tests load into a server.
laneway_test_library(scripted scripted_handler.cc)
laneway_test_library(old_driver old_driver.c)
laneway_test_library(mps_driver mps_driver.c)
laneway_test_library(throwing throwing_handler.cc)
laneway_test_library(partial partial_handler.cc)
laneway_test_library(faulty faulty_handler.c)
laneway_test_library(unresolved faulty_handler.c)
target_compile_definitions(unresolved PRIVATE FAULTY_UNRESOLVED)
