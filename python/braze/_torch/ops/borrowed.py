"""Operators whose decomposition PyTorch has, but leaves out of its table for core ATen."""

from braze._torch.ops.call import aten

BORROWED = [
    aten._addmm_activation,
    aten.addmv,
    aten.as_strided_copy,
    aten.dist,
    aten.grid_sampler_2d,
    aten.narrow_copy,
    aten.permute_copy,
    aten.rrelu_with_noise_backward,
    aten.tril_indices,
    aten.triu_indices,
    aten.unbind_copy,
    aten.view_copy.default,
]
