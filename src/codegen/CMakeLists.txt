find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
find_library(LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)

# LLVM is linked statically: its shared library exports a second ISL, and would clash with the LLVM
# of any framework in the same process.
llvm_map_components_to_libnames(llvm_libraries
  X86CodeGen X86AsmParser AArch64CodeGen Passes LTO DTLTO Option DebugInfoDWARF)
braze_layer(codegen USES target nvidia)
target_include_directories(braze_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(braze_codegen PRIVATE ${LLD_ELF} ${LLD_COMMON} ${llvm_libraries})

# For the layers that need only LLVM's utilities.
add_library(braze_llvm_support INTERFACE)
target_include_directories(braze_llvm_support SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(braze_llvm_support INTERFACE LLVMSupport)

# The text that every CUDA program starts with, as a string literal.
file(READ cuda/prelude.cuh prelude)
file(READ cuda/matrices.cuh matrices)
file(CONFIGURE OUTPUT prelude.inc CONTENT [=[R"cuda(@prelude@@matrices@)cuda"]=] @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cuda/prelude.cuh cuda/matrices.cuh)
target_include_directories(braze_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# lld names every LLVM target and, for LTO, the Polly plug-in with its own ISL. Empty functions keep
# those that we do not use out of the program.
set_target_properties(LLVMExtensions PROPERTIES INTERFACE_LINK_LIBRARIES LLVMSupport)
set(empty_functions "void _Z18getPollyPluginInfov(void) {}\n")
string(APPEND empty_functions "void LLVMInitializeAArch64AsmParser(void) {}\n")
list(REMOVE_ITEM LLVM_TARGETS_TO_BUILD X86 AArch64)
foreach(target ${LLVM_TARGETS_TO_BUILD})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND empty_functions "void LLVMInitialize${target}${part}(void) {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT unused_llvm.c CONTENT "${empty_functions}")
add_library(braze_unused_llvm STATIC ${CMAKE_CURRENT_BINARY_DIR}/unused_llvm.c)
target_link_libraries(braze_codegen PRIVATE braze_unused_llvm)
