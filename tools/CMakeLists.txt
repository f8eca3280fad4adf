file(GLOB_RECURSE sources CONFIGURE_DEPENDS doctor/*.cc run/*.cc)
add_library(laneway_tools STATIC commands.cc probe_process.cc ${sources})
target_link_libraries(laneway_tools
  PUBLIC laneway_mps nlohmann_json::nlohmann_json
  PRIVATE laneway_commands laneway_server_workers CLI11::CLI11 spdlog::spdlog)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS bench/*.cc tune/*.cc)
add_library(laneway_bench STATIC ${sources})
target_link_libraries(laneway_bench
  PUBLIC laneway_commands
  PRIVATE laneway_server_app CLI11::CLI11 nlohmann_json::nlohmann_json
          $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
set_source_files_properties(bench/floor.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
laneway_join_sources(laneway_tools laneway_bench)
