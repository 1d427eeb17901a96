# A toolchain for glibc 2.28: Debian's clang-22 and lld-22, on the system root and the libraries of
# requirements/conda-wheel.txt. The environment variable BRAZE_CONDA_PREFIX says where those are.
set(prefix $ENV{BRAZE_CONDA_PREFIX})
set(triple x86_64-conda-linux-gnu)
file(GLOB gcc ${prefix}/lib/gcc/${triple}/*)
if(NOT gcc)
  message(FATAL_ERROR "BRAZE_CONDA_PREFIX is '${prefix}', which has no GCC from conda-forge")
endif()

set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_SYSROOT ${prefix}/${triple}/sysroot)
set(CMAKE_PREFIX_PATH ${prefix})
set(LLVM_DIR ${prefix}/lib/cmake/llvm CACHE PATH "")

set(CMAKE_C_FLAGS_INIT "--gcc-install-dir=${gcc}")
# conda-forge lacks protozero, which is only headers, so Debian's headers are the last resort.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -isystem ${prefix}/include -idirafter /usr/include")
# The systems of that glibc have a libstdc++ from before C++20.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld-22 -static-libstdc++ -Wl,--gc-sections -L${prefix}/lib")
endforeach()
# GCC built this LLVM, with many identical functions.
string(APPEND CMAKE_MODULE_LINKER_FLAGS_INIT " -Wl,--icf=all,-O2")
