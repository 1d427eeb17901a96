# Joins the page's sources into page.inc, a string literal that lacks only the explanation.

# Sets <variable> to the named files of this folder, one after another.
function(read_page_sources variable)
  set(joined "")
  foreach(name ${ARGN})
    set(path ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND joined "${text}")
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

# The Content-Security-Policy admits only the page's own script and style, by SHA-256 in base 64.
function(policy_hash variable text)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(encoded "")
  foreach(place RANGE 42)
    # Three hexadecimal digits make two characters.
    math(EXPR start "${place} / 2 * 3")
    string(SUBSTRING "${hex}00" ${start} 3 digits)
    math(EXPR value "(0x${digits} >> (1 - ${place} % 2) * 6) & 63")
    string(SUBSTRING ${alphabet} ${value} 1 character)
    string(APPEND encoded ${character})
  endforeach()
  set(${variable} "${encoded}=" PARENT_SCOPE)
endfunction()

block()
  read_page_sources(style page.css graph.css timing.css detail.css)
  # They share one scope, and main.js runs last.
  read_page_sources(script elements.js format.js model.js folds.js layout.js edges.js graph.js
    search.js roofline.js shares.js detail.js main.js)
  policy_hash(style_hash "${style}")
  policy_hash(script_hash "${script}")
  read_page_sources(page page.html)
  string(CONFIGURE "${page}" page @ONLY)
  file(CONFIGURE OUTPUT page.inc CONTENT [=[R"page(@page@)page"]=] @ONLY)
endblock()
