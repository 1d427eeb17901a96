braze_layer(tunables USES ir)
