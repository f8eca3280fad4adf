# The installed CMake package: find_package(laneway). Other folders may add targets to the export
# set, laneway-targets. A project that adds this one as a subdirectory sees the same names.

include(CMakePackageConfigHelpers)
include(AddHandler)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/laneway)

# Publishes laneway_NAME as laneway::NAME.
function(laneway_publish name export_set)
  add_library(laneway::${name} ALIAS laneway_${name})
  set_target_properties(laneway_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS laneway_${name} EXPORT ${export_set} COMPONENT sdk)
endfunction()

laneway_publish(types laneway-targets)
laneway_publish(handler laneway-targets)
install(DIRECTORY core/include/laneway gpu/include/laneway DESTINATION include COMPONENT sdk)
if(LANEWAY_SERVER)
  laneway_publish(client laneway-targets)
  install(DIRECTORY client/include/laneway DESTINATION include COMPONENT sdk)
endif()
install(EXPORT laneway-targets NAMESPACE laneway:: DESTINATION ${package_dir} COMPONENT sdk)

# A set of its own, which is read only where there is a CUDA Toolkit.
if(LANEWAY_CUDA)
  laneway_publish(lanes laneway-lanes)
  install(EXPORT laneway-lanes NAMESPACE laneway:: DESTINATION ${package_dir} COMPONENT sdk)
endif()

set(package_stem ${PROJECT_BINARY_DIR}/package/laneway-config)
configure_package_config_file(cmake/laneway-config.cmake.in ${package_stem}.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(${package_stem}-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${package_stem}.cmake ${package_stem}-version.cmake cmake/AddHandler.cmake
  DESTINATION ${package_dir} COMPONENT sdk)

# `make package`: an archive that runs from any folder, and a .deb.
if(LANEWAY_SERVER AND PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "Laneway's maintainers")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "gRPC inference server with priority lanes on one GPU")
  set(CPACK_PACKAGE_DESCRIPTION "Keeps cheap messages fast beside heavy ones. This package has the
server, its built-in handlers, and the libraries and headers to build on it.")
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set(flavour cpu)
  if(LANEWAY_CUDA)
    set(flavour cuda${CUDAToolkit_VERSION_MAJOR})
    # A toolkit need not come from dpkg, so a machine that has cuBLAS may not have this.
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
      libcublas-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  endif()
  set(CPACK_SYSTEM_NAME ${flavour}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
