# Debian's CMake package for libzip demands its command-line tools, and CLI11 there has none.
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_package(nlohmann_json REQUIRED)

braze_layer(cli USES explain LINKS ${ZIP_LIBRARY} nlohmann_json::nlohmann_json)
target_compile_definitions(braze_cli PRIVATE BRAZE_VERSION="${PROJECT_VERSION}")
target_include_directories(braze_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${ZIP_INCLUDE_DIR})

add_executable(braze_main main.cc)
target_link_libraries(braze_main PRIVATE braze_cli)
# The Python that reads torch.export files: the one that the package is built for, if there is one.
set(interpreter python3)
if(Python_EXECUTABLE)
  set(interpreter ${Python_EXECUTABLE})
endif()
target_compile_definitions(braze_main PRIVATE BRAZE_INTERPRETER="${interpreter}")
set_target_properties(braze_main PROPERTIES
  OUTPUT_NAME braze RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
