add_subdirectory(config)
add_library(laneway_server INTERFACE)
