laneway_test(config_test SOURCES load_test.cc refusal_test.cc saving_test.cc LIBRARIES laneway_config)
