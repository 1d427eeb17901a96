# NVIDIA's headers and NVRTC come from requirements/cpp-tests.txt, or else from a toolkit.
set(nvidia ${Python_SITELIB}/nvidia/cu13 /usr/local/cuda)
find_path(BRAZE_CUDA_HEADERS cublasLt.h HINTS ${nvidia} PATH_SUFFIXES include REQUIRED)
find_library(BRAZE_REAL_NVRTC NAMES libnvrtc.so.13 nvrtc HINTS ${nvidia} PATH_SUFFIXES lib lib64 REQUIRED)
find_package(Boost REQUIRED COMPONENTS context)

# Whichever compiler builds the project, kernels need the clang that the plug-in is built for.
find_package(LLVM 22.1 REQUIRED CONFIG)
add_library(braze_cuda_instrument MODULE plugin/instrument.cc)
target_include_directories(braze_cuda_instrument SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

# NVRTC probes a library named libcuda.so.1, and crashes on a double of that name.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(braze_cuda_emulator SHARED ${sources})
add_dependencies(braze_cuda_emulator braze_cuda_instrument)
target_include_directories(braze_cuda_emulator SYSTEM PUBLIC ${BRAZE_CUDA_HEADERS})
target_link_libraries(braze_cuda_emulator PRIVATE braze_ir Boost::context ${CMAKE_DL_LIBS})
set_property(SOURCE real_nvrtc.cc PROPERTY COMPILE_DEFINITIONS BRAZE_REAL_NVRTC="${BRAZE_REAL_NVRTC}")
set_property(SOURCE host_compiler.cc PROPERTY COMPILE_DEFINITIONS
  BRAZE_KERNEL_COMPILER="${LLVM_TOOLS_BINARY_DIR}/clang++"
  BRAZE_KERNEL_PLUGIN="$<TARGET_FILE:braze_cuda_instrument>"
  BRAZE_DEVICE_HEADERS="${CMAKE_CURRENT_SOURCE_DIR}/device")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(braze_cuda_emulator PRIVATE
  LINKER:--version-script=${exports} LINKER:-z,nodelete)
if(BRAZE_SANITIZE)
  # ASan cannot follow the switches between the stacks of a block's threads. And braze needs no
  # NVIDIA header, so it declares these functions with plain types for their enums and handles.
  target_compile_options(braze_cuda_emulator PRIVATE -fno-sanitize=address,function)
else()
  # A sanitizer's functions come from the program.
  target_link_options(braze_cuda_emulator PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(braze_cuda_emulator PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests LINK_DEPENDS ${exports})
