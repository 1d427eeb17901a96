braze_layer(ops USES builder)
