braze_layer(fusion braze_ir)
