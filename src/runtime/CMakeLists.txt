# braze_rt is the library that users link; braze_rt_static is the same code for our own programs.
# Neither is a braze_layer, because the runtime may depend on nothing that the compiler needs.
find_package(Threads REQUIRED)

# Finding NVIDIA's libraries and the local card, which the compiler does too.
set(nvidia_sources cuda/driver.cc cuda/library.cc)
add_library(braze_nvidia STATIC ${nvidia_sources})
target_include_directories(braze_nvidia PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(braze_nvidia PRIVATE ${CMAKE_DL_LIBS})
check_includes(braze_nvidia)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources ${nvidia_sources})
add_library(braze_rt_static STATIC ${sources})
target_include_directories(braze_rt_static PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(braze_rt_static PRIVATE braze_nvidia Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(braze_rt_static PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set_target_properties(braze_rt_static PROPERTIES BRAZE_FOLDERS runtime)

add_library(braze_rt SHARED $<TARGET_OBJECTS:braze_rt_static>)
target_include_directories(braze_rt INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(braze_rt PRIVATE braze_nvidia Threads::Threads ${CMAKE_DL_LIBS})
# Workers live as long as the process, so dlclose must not unmap their code.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(braze_rt PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(braze_rt PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
# The number rises only if a program that was built against an earlier runtime.h would break.
set_target_properties(braze_rt PROPERTIES SOVERSION 1)
