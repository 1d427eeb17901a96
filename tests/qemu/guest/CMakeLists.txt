cmake_minimum_required(VERSION 3.25)
project(guest LANGUAGES C)

find_package(braze REQUIRED)
add_executable(guest main.c)
target_link_libraries(guest PRIVATE braze::runtime m)
