# Fails if a file in FOLDER includes a part of the server that is not among ALLOWED, or anything of
# the tools, the client or the workers. Only the parts that may use protocol/ may use protobuf,
# and the files that read a config.pbtxt.
file(GLOB files ${FOLDER}/*)
foreach(file IN LISTS files)
  file(STRINGS ${file} includes REGEX "^#include [\"<](server|tools|client|gpu|proto|grpc|google)")
  list(FILTER includes EXCLUDE REGEX "\"server/(${ALLOWED})/")
  if(ALLOWED MATCHES protocol OR file MATCHES "/config/pbtxt[^/]*$")
    list(FILTER includes EXCLUDE REGEX "[\"<](proto|google)")
  endif()
  if(ALLOWED MATCHES grpc)
    list(FILTER includes EXCLUDE REGEX "<grpc")
  endif()
  if(includes)
    message(FATAL_ERROR "${file} goes against the direction of use: ${includes}")
  endif()
endforeach()
file(TOUCH ${STAMP})
