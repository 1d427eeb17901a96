braze_layer(target USES ir tunables)
