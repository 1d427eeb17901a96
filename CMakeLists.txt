cmake_minimum_required(VERSION 3.25)
project(braze VERSION 0.1.0 LANGUAGES C CXX)

option(BRAZE_COMPILER "Build the compiler, and not only the runtime" ON)
option(BRAZE_TESTS "Build the tests and examples" OFF)
option(BRAZE_PYTHON "Build the Python extension" OFF)
option(BRAZE_WERROR "Treat warnings as errors" OFF)
set(BRAZE_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${BRAZE_WERROR}>:-Werror>)

# LLVM's CMake package names libraries that we never call, such as Z3.
add_link_options(LINKER:--as-needed)

if(BRAZE_SANITIZE)
  include(cmake/sanitize.cmake)
endif()

include(cmake/check_includes.cmake)
add_subdirectory(src/runtime)

if(BRAZE_COMPILER)
  include(cmake/layer.cmake)
  # A layer may use only those before it.
  foreach(layer ir tunables target frontend fusion lowering codegen records driver tuning explain cli)
    add_subdirectory(src/${layer})
  endforeach()
elseif(BRAZE_PYTHON OR BRAZE_TESTS)
  message(FATAL_ERROR "BRAZE_PYTHON and BRAZE_TESTS need BRAZE_COMPILER")
endif()

include(cmake/install.cmake)

if(BRAZE_PYTHON)
  add_subdirectory(python)
endif()

if(BRAZE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
