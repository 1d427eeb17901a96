braze_layer(ir)
