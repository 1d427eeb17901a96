braze_layer(driver USES frontend fusion lowering codegen records rt_static)
