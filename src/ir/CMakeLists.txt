braze_layer(ir xxhash)
