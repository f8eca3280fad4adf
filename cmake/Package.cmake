# The installed CMake package: find_package(laneway). Other folders may add targets to the export
# set, laneway-targets.

include(CMakePackageConfigHelpers)

set_target_properties(laneway_types PROPERTIES EXPORT_NAME types)
set_target_properties(laneway_handler PROPERTIES EXPORT_NAME handler)
set_target_properties(laneway_client PROPERTIES EXPORT_NAME client)
install(TARGETS laneway_types laneway_handler laneway_client EXPORT laneway-targets COMPONENT sdk)
install(DIRECTORY core/include/laneway gpu/include/laneway client/include/laneway
  DESTINATION include COMPONENT sdk)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/laneway)
set(package_stem ${PROJECT_BINARY_DIR}/package/laneway-config)
configure_package_config_file(cmake/laneway-config.cmake.in ${package_stem}.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(${package_stem}-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT laneway-targets NAMESPACE laneway:: DESTINATION ${package_dir} COMPONENT sdk)
install(FILES ${package_stem}.cmake ${package_stem}-version.cmake
  DESTINATION ${package_dir} COMPONENT sdk)
