# What the Python tests load into a server.
laneway_test_library(scripted scripted_handler.cc)
laneway_test_library(old_driver old_driver.c)
