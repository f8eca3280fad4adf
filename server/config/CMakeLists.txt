add_library(laneway_config STATIC
  choices.cc defaults.cc document.cc field.cc flags.cc format.cc lanes.cc load.cc models.cc
  overrides.cc rules.cc service.cc source_text.cc)
# yaml-cpp 0.8 moved its target into a namespace.
target_link_libraries(laneway_config
  PUBLIC laneway_core
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
laneway_join_sources(laneway_config)
