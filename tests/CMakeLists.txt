find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# laneway_test(NAME SOURCES ... LIBRARIES ...) builds one GoogleTest program into tests/bin.
function(laneway_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} laneway_core GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
  laneway_join_sources(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

# laneway_test_library(NAME SOURCE) builds tests/bin/libNAME.so, for a worker to load.
function(laneway_test_library name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE laneway_handler)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

add_subdirectory(core)
add_subdirectory(gpu)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(tools)
add_subdirectory(e2e)
add_subdirectory(onnx)
add_subdirectory(fuzz)
