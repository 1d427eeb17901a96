braze_layer(builder USES ir)
