# Keeps each folder of src/ to the layers below it. Included, this file defines `check_includes`; run
# as a script, it does the check for one folder.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  # Before `target` builds, checks that the files under the current folder include headers only from
  # that folder, from support/, and from what the targets that follow may include.
  function(check_includes target)
    cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR
      BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src OUTPUT_VARIABLE allowed)
    foreach(lower ${ARGN})
      get_target_property(folders ${lower} BRAZE_FOLDERS)
      list(APPEND allowed ${folders})
    endforeach()
    list(REMOVE_DUPLICATES allowed)
    set_target_properties(${target} PROPERTIES BRAZE_FOLDERS "${allowed}")

    file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cc *.h)
    list(JOIN allowed "," allowed)
    add_custom_command(OUTPUT includes.checked DEPENDS ${files} VERBATIM
      COMMENT "Checking what ${target} includes"
      COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DALLOWED=${allowed}
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMAND ${CMAKE_COMMAND} -E touch includes.checked)
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/includes.checked)
  endfunction()
  return()
endif()

string(REPLACE "," "|" folders "braze,support,${ALLOWED}")
file(GLOB_RECURSE files ${FOLDER}/*.cc ${FOLDER}/*.h)
foreach(file ${files})
  file(STRINGS ${file} includes REGEX "^#include \".*/")
  list(FILTER includes EXCLUDE REGEX "^#include \"(${folders})/")
  foreach(include ${includes})
    message(SEND_ERROR "${file}: ${include} is outside the layers that it may use: ${ALLOWED}")
  endforeach()
endforeach()
