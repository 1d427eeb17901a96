braze_layer(lowering braze_ir isl)
