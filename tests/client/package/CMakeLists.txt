# A project outside Laneway, built against an installed copy.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(laneway 0.1 CONFIG REQUIRED)

add_executable(outside outside.cc)
target_compile_options(outside PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(outside PRIVATE laneway::client laneway::handler)
