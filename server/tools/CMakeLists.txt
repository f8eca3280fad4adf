file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(laneway_tools STATIC ${sources})
target_link_libraries(laneway_tools
  PUBLIC laneway_mps nlohmann_json::nlohmann_json
  PRIVATE laneway_config CLI11::CLI11)
laneway_join_sources(laneway_tools)
