laneway_test(doctor_test SOURCES verdicts_test.cc LIBRARIES laneway_tools)
