"""Convolutions, alone and in networks, match PyTorch in float64 at several sizes."""

import copy

import numpy as np
import onnxruntime
import pytest
import torch
from comparison import assert_close
from graphs import check, graph, normal
from torch import nn

import braze
from braze.gpu_check.workload import to_onnx

# By rank: the batch and the lengths.
SIZES = {
    1: [(2, 37), (1, 9), (3, 300)],
    2: [(2, 14, 14), (1, 7, 9), (3, 17, 35), (1, 56, 8)],
    3: [(2, 5, 9, 18), (1, 8, 5, 5)],
}


class Residual(nn.Module):
    def __init__(self, *layers, shortcut=None):
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, x):
        return torch.relu(self.branch(x) + self.shortcut(x))


class Branches(nn.ModuleList):
    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


class ChannelsLast(nn.Sequential):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def normed(inputs, outputs, size, **options):
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


LAYERS = [
    nn.Conv1d(20, 48, 3, padding=1),
    nn.Conv1d(48, 33, 3, stride=2, padding=1),
    nn.Conv1d(6, 10, 4, dilation=2, groups=2),
    nn.Conv1d(24, 24, 7, padding=3, groups=24),
    nn.Conv2d(64, 64, 3, padding=1),
    nn.Conv2d(64, 96, 3, bias=False),
    nn.Conv2d(67, 45, 3, padding=(2, 0)),
    nn.Conv2d(256, 32, 3, padding=1),
    nn.Conv2d(64, 64, 3, stride=2, padding=1),
    nn.Conv2d(64, 64, 3, padding=2, dilation=2),
    nn.Conv2d(64, 64, 3, padding=1, groups=4),
    nn.Conv2d(32, 32, 3, padding=1, padding_mode="reflect"),
    nn.Conv2d(64, 80, 1),
    nn.Conv2d(32, 1, 1, stride=2),
    nn.Conv2d(1, 17, (1, 5), stride=(2, 1), padding=(1, 2)),
    nn.Conv2d(3, 64, 7, stride=2, padding=3),
    nn.Conv2d(3, 48, 4, stride=4),
    nn.Conv2d(40, 40, 3, padding=1, groups=40),
    nn.Conv2d(12, 24, 5, stride=2, padding=2, groups=12),
    nn.Conv3d(8, 20, 3, padding=1),
    nn.Conv3d(6, 9, (1, 3, 2), stride=(2, 1, 2), dilation=(1, 2, 1), groups=3),
    nn.Conv3d(5, 5, 3, padding=1, groups=5),
]
NETWORKS = {
    "stem": nn.Sequential(normed(3, 32, 7, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
    "basic block": Residual(normed(64, 64, 3), nn.ReLU(), normed(64, 64, 3)),
    "bottleneck": Residual(
        *(normed(48, 32, 1), nn.ReLU(), normed(32, 32, 3, stride=2), nn.ReLU(), normed(32, 80, 1)),
        shortcut=normed(48, 80, 1, stride=2),
    ),
    "inverted residual": Residual(
        normed(16, 48, 1), nn.ReLU6(), normed(48, 48, 3, groups=48), nn.SiLU(), normed(48, 16, 1)
    ),
    # The padding is zero after the first layer, so the norm cannot move into the second.
    "norm before padding": nn.Sequential(
        nn.Conv2d(8, 32, 1), nn.Sigmoid(), nn.BatchNorm2d(32), nn.Conv2d(32, 32, 3, padding=1)
    ),
    "branches": nn.Sequential(
        Branches([nn.Conv2d(32, 8, 1), nn.Conv2d(32, 24, 3, padding=1), nn.AvgPool2d(3, 1, 1)]),
        nn.Conv2d(64, 16, 3),
    ),
    "channels last": Residual(
        nn.Conv2d(24, 24, 7, padding=3, groups=24),
        ChannelsLast(nn.LayerNorm(24), nn.Linear(24, 96), nn.GELU(), nn.Linear(96, 24)),
    ),
    "classifier": nn.Sequential(
        *(normed(8, 64, 3), nn.ReLU(), nn.AvgPool2d(2), normed(64, 64, 3)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)),
    ),
}


def prepared(network):
    """A copy with seeded weights and random norm statistics, and an input of each size."""
    torch.manual_seed(0)
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for layer in network.modules():
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean):
                values.normal_()
            layer.running_var.uniform_(0.5, 2)
    first = next(layer for layer in network.modules() if hasattr(layer, "in_channels"))
    sizes = SIZES[len(first.kernel_size)]
    return network, [torch.randn(batch, first.in_channels, *lengths) for batch, *lengths in sizes]


def assert_computes(run, network, inputs):
    exact = copy.deepcopy(network).double()
    for x in inputs:
        assert_close(
            run(x), exact(x.double()), of_largest=1e-5, same_dtype=False, note=str(x.shape)
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("symbolic", [True, False], ids=["symbolic", "fixed"])
@pytest.mark.parametrize(
    "network", [*LAYERS, *NETWORKS.values()], ids=[*map(str, LAYERS), *NETWORKS]
)
def test_through_onnx(network, symbolic):
    network, inputs = prepared(network)
    axes = {axis: f"size{axis}" for axis in range(inputs[0].dim()) if symbolic and axis != 1}
    executable = braze.compile(to_onnx(network, inputs[:1], [axes]))

    def run(x):
        (y,) = executable.run({"in0": x.numpy()}).values()
        return y

    assert_computes(run, network, inputs if symbolic else inputs[:1])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", ["stem", "basic block", "inverted residual"])
def test_through_torch(name, layout):
    torch.compiler.reset()
    network, inputs = prepared(NETWORKS[name])
    compiled = torch.compile(network, backend="braze", fullgraph=True, options={"strict": True})
    assert_computes(compiled, network, [inputs[2].contiguous(memory_format=layout)])


PADDED = "Conv<pads = [1, 1, 1, 1]>"
GRAPHS = {
    "batch norm node": (
        "",
        f"c = {PADDED}(x, w, bias) n = BatchNormalization(c, bias, bias, bias, spread) y = Relu(n)",
        "y",
    ),
    "result before the norm is kept": (
        "",
        f"c = {PADDED}(x, w) y = BatchNormalization(c, spread, bias, bias, spread)",
        "c y",
    ),
    "shared weights with different scales": (
        "",
        f"""c = {PADDED}(x, w) n = BatchNormalization(c, spread, bias, bias, spread)
            r = Relu(n) y = {PADDED}(r, w)""",
        "r y",
    ),
    "weights as an input": (", float[40, 64, 3, 3] given", f"y = {PADDED}(x, given)", "y"),
    "uneven padding": ("", "y = Conv<pads = [2, 0, 0, 3]>(x, w)", "y"),
    "int8 weights": ("", f"d = DequantizeLinear<axis = 0>(bytes, spread) y = {PADDED}(x, d)", "y"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph_matches_onnxruntime(name):
    inputs, body, outputs = GRAPHS[name]
    constants = {
        "w": normal(64, 64, 3, 3, scale=0.04),
        "bytes": normal(64, 64, 3, 3, scale=20, dtype=np.int8),
        "bias": normal(64),
        "spread": np.linspace(0.5, 2, 64, dtype=np.float32),
    }
    model = graph(f"float[B, 64, H, W] x{inputs}", body, outputs, **constants)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    sizes = [dict(zip("BHW", size, strict=True)) for size in [*SIZES[2], (1, 1, 1), (2, 2, 3)]]
    check(model, lambda **feed: session.run(None, feed), sizes)
