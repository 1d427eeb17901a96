# What find_package(braze) gives: braze::runtime, braze::compiler and braze_add_model.
include(${CMAKE_CURRENT_LIST_DIR}/braze-targets.cmake)

# braze_add_model(<name> MODEL <file> [OUTPUT <file>] [OPTIONS <argument>...] [DEPENDS <file>...])
#
# Adds the target <name>, which compiles MODEL whenever it, the compiler or a DEPENDS changes. Its
# property BRAZE_ARTIFACT is the full path of OUTPUT, which is <name>.so in the build folder by default.
function(braze_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;OUTPUT" "OPTIONS;DEPENDS")
  if(NOT TARGET braze::compiler)
    message(FATAL_ERROR "braze_add_model(${name}): this installation of braze is only the runtime")
  elseif(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "braze_add_model(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "braze_add_model(${name}): MODEL is missing")
  elseif(NOT DEFINED arg_OUTPUT)
    set(arg_OUTPUT ${name}.so)
  endif()
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  get_filename_component(artifact "${arg_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(folder "${artifact}" DIRECTORY)

  add_custom_command(OUTPUT "${artifact}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND braze::compiler compile "${model}" -o "${artifact}" ${arg_OPTIONS}
    DEPENDS "${model}" braze::compiler ${arg_DEPENDS}
    COMMENT "Compiling model ${name}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${artifact}")
  set_target_properties(${name} PROPERTIES BRAZE_ARTIFACT "${artifact}")
endfunction()
