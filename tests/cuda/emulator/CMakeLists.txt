# NVIDIA's headers and NVRTC come from the pip packages in requirements/test.txt, or else a toolkit.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(nvidia ${Python_SITELIB}/nvidia/cu13 /usr/local/cuda)
find_path(BRAZE_CUDA_HEADERS cublasLt.h HINTS ${nvidia} PATH_SUFFIXES include REQUIRED)
find_library(BRAZE_REAL_NVRTC NAMES libnvrtc.so.13 nvrtc HINTS ${nvidia} PATH_SUFFIXES lib lib64 REQUIRED)
# Kernels need clang's instrumentation, whichever compiler builds the project.
find_program(BRAZE_KERNEL_COMPILER clang++-22 REQUIRED)
find_package(Boost REQUIRED COMPONENTS context)

# NVRTC probes a library named libcuda.so.1, and crashes on a double of that name.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(braze_cuda_emulator SHARED ${sources})
target_include_directories(braze_cuda_emulator SYSTEM PUBLIC ${BRAZE_CUDA_HEADERS})
target_link_libraries(braze_cuda_emulator PRIVATE braze_ir Boost::context ${CMAKE_DL_LIBS})
set_property(SOURCE real_nvrtc.cc PROPERTY COMPILE_DEFINITIONS BRAZE_REAL_NVRTC="${BRAZE_REAL_NVRTC}")
set_property(SOURCE host_compiler.cc PROPERTY COMPILE_DEFINITIONS
  BRAZE_KERNEL_COMPILER="${BRAZE_KERNEL_COMPILER}" BRAZE_DEVICE_HEADERS="${CMAKE_CURRENT_SOURCE_DIR}/device")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(braze_cuda_emulator PRIVATE
  LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(braze_cuda_emulator PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests LINK_DEPENDS ${exports})
