# Language standards, warnings and the build tree's layout.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Otherwise GCC inlines no function of external linkage into position-independent code.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree mirrors an installation, so `laneway` finds its worker and handlers the same way
# in both: bin/laneway, and everything that it starts or loads in lib/laneway/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(LANEWAY_PRIVATE_DIR lib/laneway)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Library headers take most of the time to compile, so these targets join their sources. A private
# name must then be unique within its target.
function(laneway_join_sources)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
endfunction()

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns of overlap within std::string's own operator+.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Werror=thread-safety>)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${LANEWAY_WERROR})
