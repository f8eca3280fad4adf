# Builds that look for faults. scripts/sanitize.sh and scripts/fuzz.sh give each a folder of its own.

set(LANEWAY_SANITIZE "" CACHE STRING
  "address (with undefined behaviour), thread, or fuzz (address, for libFuzzer)")
if(NOT LANEWAY_SANITIZE)
  return()
endif()

if(LANEWAY_SANITIZE STREQUAL thread)
  set(sanitizer_flags -fsanitize=thread)
elseif(LANEWAY_SANITIZE MATCHES "^(address|fuzz)$")
  # The probe calls the driver through its own declarations, whose types have other names.
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all)
else()
  message(FATAL_ERROR "LANEWAY_SANITIZE is '${LANEWAY_SANITIZE}', not address, thread or fuzz")
endif()
if(LANEWAY_CUDA OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "LANEWAY_SANITIZE needs Clang, and -DLANEWAY_CUDA=OFF")
endif()

add_compile_options(${sanitizer_flags} -g1 -fno-omit-frame-pointer)
# Later releases of Clang name some templates otherwise than the distribution's Abseil does, and
# warn of what libstdc++ 12 does within itself.
add_compile_options(-fclang-abi-compat=17 -Wno-deprecated-declarations)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizer_flags})
if(LANEWAY_SANITIZE STREQUAL fuzz)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
