# The installed CMake package: find_package(laneway).
