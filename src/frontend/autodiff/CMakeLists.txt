braze_layer(autodiff USES ops passes target)
