# Builds guest/main.c for x86-64, and for aarch64 as a user would: against an installed cross build.
include(ExternalProject)

find_program(BRAZE_QEMU_X86 qemu-x86_64 REQUIRED)
find_program(BRAZE_QEMU_AARCH64 qemu-aarch64 REQUIRED)
find_path(BRAZE_AARCH64_ROOT lib/ld-linux-aarch64.so.1 HINTS /usr/aarch64-linux-gnu REQUIRED)

add_executable(x86_guest qemu/guest/main.c)
target_link_libraries(x86_guest PRIVATE braze_rt m)

set(cross ${CMAKE_CURRENT_BINARY_DIR}/aarch64)
set(toolchain --toolchain ${PROJECT_SOURCE_DIR}/cmake/aarch64.cmake -DCMAKE_BUILD_TYPE=Release)
ExternalProject_Add(aarch64_runtime
  SOURCE_DIR ${PROJECT_SOURCE_DIR} PREFIX ${cross} BINARY_DIR ${cross}/runtime BUILD_ALWAYS ON
  CMAKE_ARGS ${toolchain} -DBRAZE_COMPILER=OFF -DBRAZE_WERROR=${BRAZE_WERROR}
    -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
    -DCMAKE_INSTALL_PREFIX=${cross}/prefix -DCMAKE_INSTALL_MESSAGE=NEVER)
ExternalProject_Add(aarch64_guest DEPENDS aarch64_runtime
  SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR}/guest PREFIX ${cross} BINARY_DIR ${cross}/guest BUILD_ALWAYS ON
  CMAKE_ARGS ${toolchain} -DCMAKE_PREFIX_PATH=${cross}/prefix
  INSTALL_COMMAND "")

set(guest_definitions
  BRAZE_QEMU_X86="${BRAZE_QEMU_X86}"
  BRAZE_QEMU_AARCH64="${BRAZE_QEMU_AARCH64}"
  BRAZE_AARCH64_ROOT="${BRAZE_AARCH64_ROOT}"
  BRAZE_X86_GUEST="$<TARGET_FILE:x86_guest>"
  BRAZE_AARCH64_GUEST="${cross}/guest/guest")
