find_package(GTest REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

# Makes the sources in tests/<folder> the GoogleTest program <folder>_test.
function(braze_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${folder}_test PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_test)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT BRAZE_RECORDS=)
endfunction()

# Comparisons with the interpreter, which run for this CPU, for CUDA and for aarch64.
file(GLOB sources CONFIGURE_DEPENDS values/*.cc)
add_library(value_tests OBJECT ${sources})
target_include_directories(value_tests PRIVATE .)
target_link_libraries(value_tests PRIVATE GTest::gmock braze_cli)

braze_test(ir braze_ir)
braze_test(frontend braze_importers)
braze_test(compiler value_tests braze_driver)
# The linker lets compiler/targets.cc add a target that braze itself does not have.
set(find_target _ZN5braze11find_targetERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE)
target_link_options(compiler_test PRIVATE LINKER:--wrap=${find_target})
set_property(SOURCE compiler/targets.cc PROPERTY COMPILE_DEFINITIONS FIND_TARGET="${find_target}")
braze_test(tuning braze_tuning)
braze_test(runtime braze_rt_static braze_driver)
add_library(later_code MODULE runtime/later_code/descriptor.c)
target_include_directories(later_code PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(runtime_test later_code)
set_property(SOURCE runtime/loading_test.cc PROPERTY COMPILE_DEFINITIONS
  BRAZE_LATER_CODE="$<TARGET_FILE:later_code>")

add_subdirectory(fuzz)

add_subdirectory(cuda/emulator)
braze_test(cuda value_tests braze_cuda_emulator braze_rt_static braze_driver)
set_property(SOURCE cuda/main.cc PROPERTY COMPILE_DEFINITIONS
  BRAZE_CUDA_EMULATOR="$<TARGET_FILE:braze_cuda_emulator>")
find_path(BRAZE_CUTLASS_HEADERS cute/layout.hpp
  HINTS ${Python_SITELIB}/cutlass_library/source/include REQUIRED)
target_include_directories(cuda_test SYSTEM PRIVATE ${BRAZE_CUTLASS_HEADERS} ${BRAZE_CUDA_HEADERS}/cccl)

include(qemu/guests.cmake)
braze_test(qemu value_tests braze_driver)
target_sources(qemu_test PRIVATE compiler/math_test.cc)
add_dependencies(qemu_test aarch64_guest x86_guest)
set_property(SOURCE qemu/guest.cc PROPERTY COMPILE_DEFINITIONS ${guest_definitions})
# These compile slowly and resemble their neighbours. Running qemu_test itself includes them.
set_property(TEST qemu APPEND PROPERTY ENVIRONMENT
  GTEST_FILTER=-Attention.May*:Attention.Reads*:Attention.S*:Attention.TakesASoft*:EveryNumber.*/uint*:EveryNumber.*/int16)
