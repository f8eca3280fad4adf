# Headers that programs outside this project see through the client and lanes libraries.
add_library(laneway_types INTERFACE)
target_include_directories(laneway_types INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
