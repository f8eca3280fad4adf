add_subdirectory(handlers)
