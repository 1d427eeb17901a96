find_package(fmt REQUIRED)

# Makes the sources under the current folder the static library braze_<name>. A layer can link only
# against those that it names, so a dependency that points up the pipeline does not build.
function(braze_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(braze_${name} STATIC ${sources})
  target_include_directories(braze_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(braze_${name} PUBLIC fmt::fmt ${ARGN})
endfunction()
