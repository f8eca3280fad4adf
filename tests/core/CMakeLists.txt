file(GLOB sources CONFIGURE_DEPENDS *.cc)
laneway_test(core_test SOURCES ${sources})
