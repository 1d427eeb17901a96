braze_layer(passes USES builder tunables)
