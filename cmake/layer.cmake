find_package(fmt REQUIRED)

# braze_layer(<name> [USES <layer>...] [LINKS <library>...])
#
# Makes the sources under the current folder the static library braze_<name>. The build fails if one
# of them includes a header from any folder of src/ but its own, support/, and those of the layers
# that it uses, directly or through another.
function(braze_layer name)
  cmake_parse_arguments(layer "" "" "USES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(braze_${name} STATIC ${sources})
  target_include_directories(braze_${name} PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  # A `default` does not excuse a switch from naming every enumerator.
  target_compile_options(braze_${name} PRIVATE -Wswitch-enum)
  list(TRANSFORM layer_USES PREPEND braze_)
  target_link_libraries(braze_${name} PUBLIC fmt::fmt ${layer_USES} PRIVATE ${layer_LINKS})
  check_includes(braze_${name} ${layer_USES})
endfunction()
