braze_layer(lowering USES target tunables LINKS isl)
