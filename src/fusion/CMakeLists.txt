braze_layer(fusion USES target tunables)
