laneway_test(config_test SOURCES load_test.cc pool_keys_test.cc refusal_test.cc saving_test.cc
                         LIBRARIES laneway_config)
