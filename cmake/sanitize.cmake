# Builds with the sanitizers in BRAZE_SANITIZE. Any report ends the program.
add_link_options(-fsanitize=${BRAZE_SANITIZE})
set(sanitize -fsanitize=${BRAZE_SANITIZE} -fno-sanitize-recover=all
  -O1 -gline-tables-only -fno-omit-frame-pointer)
set(name $<TARGET_PROPERTY:NAME>)

if(BRAZE_SANITIZE STREQUAL thread)
  # Only the runtime is checked, so the compiler's objects are those of an ordinary build.
  set(checked braze_nvidia braze_rt_static runtime_test)
  add_compile_options("$<$<IN_LIST:${name},${checked}>:${sanitize}>")
else()
  # libstdc++ checks subscripts too, since a wrong one may land in another valid object.
  list(APPEND sanitize -D_GLIBCXX_ASSERTIONS)
  # The emulator's plug-in is loaded by clang, which has no sanitizer.
  add_compile_options("$<$<NOT:$<STREQUAL:${name},braze_cuda_instrument>>:${sanitize}>")
  # The libraries that hold a reader tell libFuzzer what each input reaches.
  set(fuzzed braze_cli braze_frontend braze_ir braze_lowering braze_rt_static)
  add_compile_options("$<$<IN_LIST:${name},${fuzzed}>:-fsanitize=fuzzer-no-link>")
endif()
