cmake_minimum_required(VERSION 3.25)
project(sort LANGUAGES CXX CUDA)

find_package(laneway REQUIRED)
laneway_add_handler(sort sort.cu)
