cmake_minimum_required(VERSION 3.25)
project(saxpy LANGUAGES CXX CUDA)

find_package(laneway REQUIRED)
laneway_add_handler(saxpy saxpy.cu)
