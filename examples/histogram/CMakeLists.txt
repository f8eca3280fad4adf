cmake_minimum_required(VERSION 3.25)
project(histogram LANGUAGES C)

find_package(laneway REQUIRED)
laneway_add_handler(histogram histogram.c)
