braze_layer(driver USES importers fusion lowering codegen records rt_static)
