find_package(nlohmann_json REQUIRED)
braze_layer(driver USES importers fusion lowering codegen records rt_static
  LINKS braze_llvm_support nlohmann_json::nlohmann_json)
# The cache tells builds apart by this hash.
target_link_options(braze_driver INTERFACE LINKER:--build-id)
