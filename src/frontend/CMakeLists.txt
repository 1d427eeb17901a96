braze_layer(frontend braze_ir)
