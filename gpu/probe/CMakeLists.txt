add_library(laneway_neighbours STATIC neighbours.cc)
target_link_libraries(laneway_neighbours PUBLIC laneway_core PRIVATE ${CMAKE_DL_LIBS})
