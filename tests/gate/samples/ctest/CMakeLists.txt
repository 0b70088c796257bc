# The test appends the guide's recipe.
cmake_minimum_required(VERSION 3.16)
project(shop C)
set(CMAKE_BUILD_TYPE Debug)
enable_testing()
add_executable(parser shop.c)
add_executable(unit_tests shop.c)
