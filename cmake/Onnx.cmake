# Finds ONNX Runtime's C header, which is all that the onnx handler is built against. pip's packages
# have the library and no header, so it comes from conda-forge unless the system has it. Sets
# laneway_onnx_headers to its folder, or leaves that empty and says why.

if(LANEWAY_SANITIZE)
  set(laneway_onnx_default OFF)
else()
  set(laneway_onnx_default ON)
endif()
option(LANEWAY_ONNX "Build the onnx handler when ONNX Runtime's header can be had"
  ${laneway_onnx_default})
set(LANEWAY_ONNX_INCLUDE "" CACHE PATH "The folder of onnxruntime_c_api.h, from release 1.24 or later")

set(laneway_onnx_package "onnxruntime-cpp=1.24.2=*cpu")
set(laneway_onnx_prefix ${PROJECT_BINARY_DIR}/onnxruntime)

function(laneway_check_onnx_header suitable folder)
  set(version "")
  if(EXISTS ${folder}/onnxruntime_c_api.h)
    file(STRINGS ${folder}/onnxruntime_c_api.h version REGEX "^#define ORT_API_VERSION ")
    string(REGEX MATCH "[0-9]+" version "${version}")
  endif()
  if(NOT version GREATER_EQUAL 24)
    set(${suitable} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(laneway_find_onnx_header out)
  find_path(folder onnxruntime_c_api.h NO_CACHE VALIDATOR laneway_check_onnx_header
    HINTS ${laneway_onnx_prefix}/include PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  set(${out} ${folder} PARENT_SCOPE)
endfunction()

function(laneway_get_onnx_header out)
  if(LANEWAY_ONNX_INCLUDE)
    set(suitable TRUE)
    laneway_check_onnx_header(suitable ${LANEWAY_ONNX_INCLUDE})
    if(NOT suitable)
      message(FATAL_ERROR "LANEWAY_ONNX_INCLUDE: ${LANEWAY_ONNX_INCLUDE} has no "
        "onnxruntime_c_api.h of release 1.24 or later")
    endif()
    set(${out} ${LANEWAY_ONNX_INCLUDE} PARENT_SCOPE)
    return()
  endif()

  laneway_find_onnx_header(found)
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  set(cause "there is no micromamba, mamba or conda to get ONNX Runtime's header with")
  if(NOT found AND conda)
    message(NOTICE "Getting ONNX Runtime's header from conda-forge.")
    execute_process(COMMAND ${conda} create -q -y --no-deps -p ${laneway_onnx_prefix}
      --override-channels -c conda-forge ${laneway_onnx_package} OUTPUT_QUIET TIMEOUT 600)
    laneway_find_onnx_header(found)
    set(cause "${conda} could not install ${laneway_onnx_package}")
  endif()
  if(found)
    set(${out} ${found} PARENT_SCOPE)
  else()
    message(NOTICE "Building without the onnx handler, since ${cause}. docs/onnx.md has the remedies.")
  endif()
endfunction()

set(laneway_onnx_headers "")
if(LANEWAY_ONNX)
  laneway_get_onnx_header(laneway_onnx_headers)
endif()
