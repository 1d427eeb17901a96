file(GLOB sources CONFIGURE_DEPENDS mutate_*.cc read_*.cc)
add_library(fuzzing STATIC ${sources})
target_include_directories(fuzzing PUBLIC ..)
target_link_libraries(fuzzing PUBLIC braze_cli)
set_property(SOURCE read_schedules.cc PROPERTY COMPILE_DEFINITIONS
  BRAZE_SCHEDULED_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/scheduled.braze")

# Makes <reader>_fuzzer, with the mutator that follows, if any. Without ASan it is only compiled.
function(braze_fuzzer reader)
  if(BRAZE_SANITIZE MATCHES address)
    add_executable(${reader}_fuzzer entry.cc)
    target_link_options(${reader}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${reader}_fuzzer OBJECT entry.cc)
  endif()
  target_link_libraries(${reader}_fuzzer PRIVATE fuzzing)
  target_compile_definitions(${reader}_fuzzer PRIVATE
    BRAZE_READER=read_${reader} $<$<BOOL:${ARGN}>:BRAZE_MUTATOR=${ARGN}>)
endfunction()

braze_fuzzer(artifact)
braze_fuzzer(graph mutate_text)
braze_fuzzer(npy)
braze_fuzzer(onnx mutate_protobuf)
braze_fuzzer(paddle mutate_text)
braze_fuzzer(schedules mutate_text)
