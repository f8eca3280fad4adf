laneway_test(client_test
  SOURCES bench_test.cc commands_test.cc library_test.cc mock_server.cc report_test.cc
          tune_test.cc
  LIBRARIES laneway_commands laneway_services nlohmann_json::nlohmann_json)
set_source_files_properties(mock_server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_test(NAME Package.ServesAnOutsideProgram
  COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
          -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch -DGENERATOR=${CMAKE_GENERATOR}
          -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${CMAKE_CXX_FLAGS}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/package_test.cmake)
