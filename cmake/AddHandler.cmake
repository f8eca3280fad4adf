# laneway_add_handler(NAME SOURCE...) builds libNAME.so, for a model's `handler` key. It exports
# laneway_handler() alone, and an unresolved symbol fails the link rather than the server's start.
function(laneway_add_handler name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE laneway::handler)
  target_link_options(${name} PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
endfunction()
