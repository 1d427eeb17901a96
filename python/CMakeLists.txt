# A wheel's build asks for the stable ABI, where its Python is new enough.
find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB operator_inputs CONFIGURE_DEPENDS
  ../include/braze/*.h ../src/frontend/builder/*.h ../src/frontend/ops/*.h ../tools/op_*.py)
add_custom_command(OUTPUT operators.cc DEPENDS ${operator_inputs} VERBATIM
  COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/op_bindings.py --bindings operators.cc)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(braze_python STABLE_ABI NB_DOMAIN braze NB_SUPPRESS_WARNINGS NOMINSIZE
  ${sources} ${CMAKE_CURRENT_BINARY_DIR}/operators.cc)
target_include_directories(braze_python PRIVATE native)
target_compile_definitions(braze_python PRIVATE BRAZE_VERSION="${PROJECT_VERSION}")
target_link_libraries(braze_python PRIVATE braze_cli braze_driver braze_rt Python::NumPy)

# The extension contains LLVM, as do PyTorch and JAX. No copy may see another's symbols.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
target_link_options(braze_python PRIVATE LINKER:--version-script=${exports})
# With LLVM's initialisers side by side, an import brings fewer pages of code into memory.
target_link_options(braze_python PRIVATE LINKER:-z,keep-text-section-prefix)

set(package ${CMAKE_CURRENT_BINARY_DIR}/braze)
set_target_properties(braze_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package}
  LINK_DEPENDS ${exports}
  INSTALL_RPATH $ORIGIN/lib)

# Only a wheel's build asks for this component.
set(for_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS braze_python LIBRARY DESTINATION braze ${for_wheel})
install(TARGETS braze_rt LIBRARY DESTINATION braze/lib ${for_wheel})
install(FILES ${PROJECT_SOURCE_DIR}/include/braze/runtime.h
  DESTINATION braze/include/braze ${for_wheel})

set(BRAZE_GPU_CHECK_MODELS "" CACHE PATH "What braze.gpu_check.export exported, to ship with it")
if(BRAZE_GPU_CHECK_MODELS)
  install(DIRECTORY ${BRAZE_GPU_CHECK_MODELS}/ DESTINATION braze/gpu_check/models ${for_wheel})
endif()

# Links complete the package in the build folder: PYTHONPATH=<build>/python imports it, edits and all.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  braze/*.py braze/*.pyi)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
get_target_property(runtime_folder braze_rt BINARY_DIR)
file(CREATE_LINK ${runtime_folder} ${package}/lib SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
# PyTorch finds its backends through installed packages' entry points.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/braze-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: braze\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nbraze = braze._torch.backend:backend\n")
