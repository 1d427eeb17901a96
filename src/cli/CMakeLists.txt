# Debian's CMake package for libzip demands its command-line tools, and CLI11 there has none.
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

add_library(braze_cli STATIC
  cli.cc commands.cc doctor.cc explain_commands.cc input_file.cc npy.cc npz.cc progress_line.cc
  sample_inputs.cc tuning_commands.cc)
target_compile_definitions(braze_cli PRIVATE BRAZE_VERSION="${PROJECT_VERSION}")
target_include_directories(braze_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${ZIP_INCLUDE_DIR})
target_link_libraries(braze_cli PUBLIC braze_explain PRIVATE ${ZIP_LIBRARY})

add_executable(braze_main main.cc)
target_link_libraries(braze_main PRIVATE braze_cli)
set_target_properties(braze_main PROPERTIES
  OUTPUT_NAME braze RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
