# Sets LANEWAY_CUDA. When there is a toolkit, chooses the architectures and enables the language.

option(LANEWAY_CUDA "Build the cuda device when nvcc is found" ON)
option(LANEWAY_CUDA_PORTABLE "With no card here, build every architecture, not just the oldest" ON)
set(LANEWAY_CUDA_ARCH auto CACHE STRING "auto, native, all, or architectures such as 80,90")

set(laneway_oldest_architecture 61)
set(laneway_cuda_downloads https://developer.nvidia.com/cuda-downloads)
set(laneway_cpu_advice "To build without the GPU: make CMAKE_FLAGS=-DLANEWAY_CUDA=OFF")

# The architectures of the cards that the driver reports, such as 90.
function(laneway_local_cards out)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE report RESULT_VARIABLE failed ERROR_QUIET TIMEOUT 60)
  set(cards "")
  if(NOT failed)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${report}")
    list(TRANSFORM cards REPLACE "\\." "")
    list(REMOVE_DUPLICATES cards)
  endif()
  set(${out} "${cards}" PARENT_SCOPE)
endfunction()

# Whether the PCI bus has an NVIDIA display or 3D controller, with a driver or without.
function(laneway_card_on_bus out)
  set(${out} OFF PARENT_SCOPE)
  file(GLOB devices /sys/bus/pci/devices/*)
  foreach(device IN LISTS devices)
    file(STRINGS ${device}/vendor vendor)
    file(STRINGS ${device}/class class)
    if(vendor STREQUAL "0x10de" AND class MATCHES "^0x03")
      set(${out} ON PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# The toolkit's release and its architectures, oldest first. CMake's own `all` is a list that was
# fixed when CMake was released.
function(laneway_ask_toolkit nvcc out_release out_known)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE ".*release ([0-9]+\\.[0-9]+).*" "\\1" release "${banner}")
  if(release VERSION_LESS 12.0)
    message(FATAL_ERROR "${nvcc} is from CUDA ${release}, and Laneway needs 12.0 or later. Install "
      "a newer toolkit (${laneway_cuda_downloads}) and put its nvcc first on PATH.\n"
      "${laneway_cpu_advice}")
  endif()
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE codes COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" numbers "${codes}")
  set(known "")
  foreach(number IN LISTS numbers)
    if(number GREATER_EQUAL laneway_oldest_architecture AND NOT number IN_LIST known)
      list(APPEND known ${number})
    endif()
  endforeach()
  list(SORT known COMPARE NATURAL)
  set(${out_release} ${release} PARENT_SCOPE)
  set(${out_known} "${known}" PARENT_SCOPE)
endfunction()

# Those of `wanted` that the toolkit can build. Leaving one out is reported at the message level
# `severity`, and leaving all out is fatal.
function(laneway_keep_buildable out wanted known release severity)
  list(GET known 0 oldest)
  list(JOIN known ", " listed)
  set(kept "")
  set(problems "")
  foreach(number IN LISTS wanted)
    if(number IN_LIST known)
      list(APPEND kept ${number})
    elseif(NOT number MATCHES "^[0-9]+$")
      string(APPEND problems "CUDA_ARCH takes auto, native, all, or some of ${listed}; "
        "not '${number}'.\n")
    elseif(number LESS laneway_oldest_architecture)
      string(APPEND problems "Laneway needs sm_${laneway_oldest_architecture} (GTX 1080) or later, "
        "not sm_${number}.\n")
    elseif(number LESS oldest)
      string(APPEND problems "CUDA ${release} cannot build for sm_${number}, which needs a CUDA 12 "
        "toolkit (12.0 to 12.9). Install one and put its nvcc first on PATH.\n")
    else()
      string(APPEND problems "CUDA ${release} cannot build for sm_${number}; it knows ${listed}. "
        "Install a newer toolkit (${laneway_cuda_downloads}) and put its nvcc first on PATH.\n")
    endif()
  endforeach()
  if(NOT kept)
    message(FATAL_ERROR "${problems}${laneway_cpu_advice}")
  elseif(problems)
    message(${severity} "${problems}")
  endif()
  set(${out} "${kept}" PARENT_SCOPE)
endfunction()

# Sets CMAKE_CUDA_ARCHITECTURES, but not in the cache: a value there is always the user's.
function(laneway_choose_architectures known release)
  string(TOLOWER "${LANEWAY_CUDA_ARCH}" choice)
  if(choice STREQUAL "auto" AND NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "CUDA architectures")
  endif()
  if(choice STREQUAL "auto" AND DEFINED CMAKE_CUDA_ARCHITECTURES)
    message(NOTICE "CUDA ${release}: building for CMAKE_CUDA_ARCHITECTURES, "
      "${CMAKE_CUDA_ARCHITECTURES}")
    return()
  endif()

  laneway_local_cards(cards)
  if(choice MATCHES "^(auto|native)$" AND cards)
    laneway_keep_buildable(chosen "${cards}" "${known}" ${release} WARNING)
    set(reason "the card in this machine")
  elseif(choice STREQUAL "native")
    message(FATAL_ERROR "CUDA_ARCH is native, but nvidia-smi reports no card. "
      "Give an architecture such as 90, or all, or auto.")
  elseif(choice STREQUAL "all")
    set(chosen ${known})
    set(reason "CUDA_ARCH=all")
  elseif(choice STREQUAL "auto" AND LANEWAY_CUDA_PORTABLE)
    set(chosen ${known})
    set(reason "no card found; CUDA_ARCH=90, for instance, builds just one and is quicker")
  elseif(choice STREQUAL "auto")
    list(GET known 0 chosen)
    set(reason "no card found, so one will do; plain `make` builds them all")
  else()
    string(REGEX REPLACE "sm_|\\." "" choice "${choice}")
    string(REGEX REPLACE "[, ]+" ";" wanted "${choice}")
    laneway_keep_buildable(chosen "${wanted}" "${known}" ${release} FATAL_ERROR)
    set(reason "CUDA_ARCH=${LANEWAY_CUDA_ARCH}")
  endif()

  list(REMOVE_DUPLICATES chosen)
  list(SORT chosen COMPARE NATURAL)
  list(JOIN chosen ", sm_" listed)
  message(NOTICE "CUDA ${release}: building for sm_${listed} (${reason})")
  # The newest also gets PTX, which the driver compiles for any later card.
  list(POP_BACK chosen newest)
  list(TRANSFORM chosen APPEND -real)
  set(CMAKE_CUDA_ARCHITECTURES ${chosen} ${newest} PARENT_SCOPE)
endfunction()

if(NOT LANEWAY_CUDA)
  message(NOTICE "LANEWAY_CUDA is off: this build has the cpu device only")
  return()
endif()

# The search is not cached until its result has passed the checks, so that the next run notices a
# toolkit installed on a message's advice.
if(CMAKE_CUDA_COMPILER)
  set(laneway_nvcc ${CMAKE_CUDA_COMPILER})
elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
  set(laneway_nvcc $ENV{CUDACXX})
else()
  find_program(laneway_nvcc nvcc PATHS /usr/local/cuda/bin NO_CACHE)
endif()

if(NOT laneway_nvcc)
  set(LANEWAY_CUDA OFF)
  message(NOTICE "No nvcc on PATH or in /usr/local/cuda: this build has the cpu device only")
  laneway_local_cards(laneway_cards)
  laneway_card_on_bus(laneway_on_bus)
  if(laneway_cards OR laneway_on_bus)
    message(NOTICE "This machine has an NVIDIA card. To use it, install its driver and the CUDA "
      "Toolkit, 12.0 or later (12.x for a card older than the T4), from ${laneway_cuda_downloads}, "
      "then build again.")
  endif()
  return()
endif()

laneway_ask_toolkit(${laneway_nvcc} laneway_cuda_release laneway_known_architectures)
laneway_choose_architectures("${laneway_known_architectures}" ${laneway_cuda_release})
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${laneway_nvcc} CACHE FILEPATH "CUDA compiler" FORCE)
endif()

enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
# Debian 12's CMake does not know that nvcc has C++20, and would quietly use C++17.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
find_package(CUDAToolkit REQUIRED)
if(CMAKE_CUDA_ARCHITECTURES MATCHES ";")
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--threads=4>)
endif()
