add_subdirectory(include)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(laneway_core STATIC ${sources})
target_include_directories(laneway_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_definitions(laneway_core PUBLIC LANEWAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(laneway_core
  PUBLIC laneway_types absl::statusor absl::strings absl::str_format absl::inlined_vector absl::time
         absl::cord Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
