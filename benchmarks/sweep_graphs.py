"""Draws layers and small networks of random, ordinary shapes, from the families in real models."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import onnx
from layer_graph import Layers, ints, weights

Family = Callable[[Random], Layers]

FAMILIES: dict[str, Family] = {}
CHANNELS = (1, 2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 88, 128, 200, 256, 512)
# The multiply-adds of a layer, and the elements of its largest tensor, at most.
WORK, ELEMENTS = 6e7, 6e5


class Drawn(NamedTuple):
    name: str
    family: str
    layers: Layers
    symbolic: bool

    def model(self) -> onnx.ModelProto:
        return self.layers.model(self.symbolic)

    def __str__(self) -> str:
        return self.layers.describe(self.symbolic)


def draw(seed: int, each: int, families: Iterable[str] = FAMILIES) -> Iterator[Drawn]:
    """`each` graphs of each family, and three times as many image networks. Half are symbolic."""
    for name in families:
        for i in range(each * (3 if name == "image_network" else 1)):
            yield Drawn(
                f"{name}{i}", name, FAMILIES[name](Random(f"{seed} {name} {i}")), i % 2 == 0
            )


def family(function: Family) -> Family:
    FAMILIES[function.__name__] = function
    return function


def image(r: Random, channels: int, positions: float, rank: int = 2) -> Layers:
    """A batch with about that many positions in all, and seldom square."""
    batch = r.choice((1, 1, 2, 4))
    side = max(positions / batch, 6**rank) ** (1 / rank)
    skew = r.choice((1, 1, 1.3, 3)) if rank == 2 else 1
    sides = [max(round(side / skew), 2), *[round(side * skew)] * (rank - 1)]
    return Layers((batch, channels, *sides), {0, *range(2, 2 + rank)})


def convolve(
    layers: Layers,
    inputs: int,
    outputs: int,
    window: Sequence[int],
    strides: Sequence[int] | None = None,
    group: int = 1,
    dilation: int = 1,
) -> Layers:
    return layers.then(
        "Conv",
        weights(outputs, inputs // group, *window),
        weights(outputs),
        strides=strides or [1] * len(window),
        group=group,
        dilations=[dilation] * len(window),
        pads=[side // 2 * dilation for side in window] * 2,
    )


def convolution(
    r: Random,
    inputs: int,
    outputs: int,
    window: Sequence[int],
    strides: Sequence[int],
    group: int = 1,
    dilation: int = 1,
) -> Layers:
    work = outputs * inputs // group * math.prod(window) / math.prod(strides)
    positions = min(WORK / work, ELEMENTS / max(inputs, outputs / math.prod(strides)))
    layers = image(r, inputs, positions, len(window))
    convolve(layers, inputs, outputs, window, strides, group, dilation)
    return layers.then(r.choice(("Relu", "HardSwish", "Sigmoid")))


@family
def conv2d(r: Random) -> Layers:
    window = r.choice(((1, 1), (3, 3), (3, 3), (3, 3), (5, 5), (7, 7), (1, 7), (7, 3)))
    inputs, outputs = r.choice(CHANNELS), r.choice(CHANNELS)
    strides = r.choice(((1, 1), (1, 1), (2, 2), (2, 1)))
    return convolution(r, inputs, outputs, window, strides, dilation=r.choice((1, 1, 1, 2)))


@family
def thin_conv2d(r: Random) -> Layers:
    thin, wide = r.choice((1, 1, 2, 3)), r.choice((8, 16, 32, 64))
    inputs, outputs = r.choice(((wide, thin), (wide, thin), (thin, wide)))
    return convolution(r, inputs, outputs, r.choice(((1, 1), (3, 3), (5, 5), (9, 9))), (1, 1))


@family
def depthwise(r: Random) -> Layers:
    channels, side = r.choice(CHANNELS[4:]), r.choice((3, 3, 5, 7, 13))
    outputs, strides = channels * r.choice((1, 1, 1, 2)), r.choice(((1, 1), (2, 2), (2, 1)))
    return convolution(r, channels, outputs, (side, side), strides, channels)


@family
def grouped(r: Random) -> Layers:
    groups, width = r.choice((2, 4, 8, 32)), r.choice((2, 4, 8, 16))
    strides = r.choice(((1, 1), (2, 2)))
    return convolution(r, groups * width, groups * width, (3, 3), strides, groups)


@family
def conv1d(r: Random) -> Layers:
    if r.random() < 0.4:  # A bank of filters over raw sound.
        window, stride = r.choice(((10, 5), (251, 1), (256, 128), (400, 160), (1024, 256)))
        return convolution(r, 1, r.choice((36, 80, 258, 512)), (window,), (stride,))
    channels, window, stride = r.choice(CHANNELS[6:]), r.choice((3, 7, 11, 31)), r.choice((1, 1, 2))
    group, dilation = r.choice((1, 1, channels)), r.choice((1, 3, 5))
    return convolution(r, channels, channels, (window,), (stride,), group, dilation)


@family
def conv3d(r: Random) -> Layers:
    inputs, outputs = r.choice((1, 3, 16, 32)), r.choice((16, 32, 64))
    window, strides = r.choice(((3, 3, 3), (1, 3, 3))), r.choice(((1, 1, 1), (1, 2, 2)))
    return convolution(r, inputs, outputs, window, strides)


@family
def transposed(r: Random) -> Layers:
    rank, inputs, outputs = r.choice((1, 2)), r.choice((16, 64, 256)), r.choice((1, 3, 32, 128))
    window, stride = r.choice(((2, 2), (3, 2), (4, 2)) if rank == 2 else ((16, 8), (8, 4), (4, 2)))
    work, widest = inputs * outputs * window**rank, max(inputs, outputs * stride**rank)
    return image(r, inputs, min(WORK / work, ELEMENTS / widest), rank).then(
        "ConvTranspose",
        weights(inputs, outputs, *[window] * rank),
        strides=[stride] * rank,
        pads=[(window - stride) // 2] * 2 * rank,
    )


@family
def pool(r: Random) -> Layers:
    channels = r.choice(CHANNELS[2:])
    window, stride = r.choice(((2, 2), (3, 2), (3, 1), (5, 1), (13, 1)))
    return image(r, channels, 5e5 / channels).then(
        r.choice(("MaxPool", "AveragePool")),
        kernel_shape=[window] * 2,
        strides=[stride] * 2,
        pads=[(window - 1) // 2] * 4,
    )


def resized(layers: Layers, scales: Sequence[float], mode: str) -> Layers:
    return layers.then("Resize", None, np.array([1, 1, *scales], np.float32), mode=mode)


@family
def resize(r: Random) -> Layers:
    channels, scale = r.choice(CHANNELS[2:]), r.choice((0.5, 2, 2, 4))
    layers = image(r, channels, ELEMENTS / channels / max(scale, 1) ** 2)
    return resized(layers, (scale, scale), r.choice(("nearest", "linear", "linear", "cubic")))


@family
def padded_norm(r: Random) -> Layers:
    channels = r.choice(CHANNELS[2:])
    layers = image(r, channels, 5e5 / channels)
    layers.then("InstanceNormalization", weights(channels), weights(channels))
    mode = r.choice(("reflect", "edge", "constant"))
    return layers.then("Pad", ints(0, 0, 1, 1, 0, 0, 1, 1), mode=mode)


@family
def recurrent(r: Random) -> Layers:
    op, gates = r.choice((("LSTM", 4), ("GRU", 3)))
    width, ways = r.choice((32, 96, 256, 512)), r.choice((1, 2))
    layers = Layers((r.choice((20, 100)), r.choice((1, 1, 3, 16)), width), {0, 1})
    matrix = weights(ways, gates * width, width) * 8
    direction = "forward" if ways == 1 else "bidirectional"
    return layers.then(op, matrix, matrix, hidden_size=width, direction=direction)


@family
def product(r: Random) -> Layers:
    depth, columns = r.choice((3, 17, 64, 384, 1000, 4096)), r.choice((1, 2, 10, 100, 768, 3000))
    rows = min(r.choice((2e6, WORK)) / (depth * columns), 1e6 / max(depth, columns))
    layers = Layers((max(1, int(rows)), depth), {0})
    return layers.then("MatMul", weights(depth, columns)).then("Relu")


class Network:
    """Layers in a row, where one's layout and derived sizes meet the next one's schedule."""

    def __init__(self, r: Random, rank: int) -> None:
        self.r, self.rank = r, rank
        self.channels, self.positions = r.choice((1, 3, 8)), r.choice((6e3, 2e4))
        self.layers = image(r, self.channels, self.positions, rank)
        self.convolve(r.choice((8, 16, 32)), (3, 3), r.choice(((1, 1), (2, 2))))
        for _ in range(r.choice((1, 2, 3))):
            self.layers.then(r.choice(("Relu", "HardSwish", "LeakyRelu")))
            self.add_block()

    def convolve(
        self, outputs: int, window: Sequence[int], strides: Sequence[int] = (1, 1), group: int = 1
    ) -> None:
        strides = strides[: self.rank] if self.positions > 600 else (1,) * self.rank
        convolve(self.layers, self.channels, outputs, window[: self.rank], strides, group)
        self.channels, self.positions = outputs, self.positions / math.prod(strides)

    def width(self) -> int:
        return self.r.choice([c for c in CHANNELS[4:] if c * self.positions < ELEMENTS] or [8])

    def add_block(self) -> None:
        r, rank = self.r, self.rank
        kind = r.choice(("dense", "depthwise", "depthwise", "pool", "up"))
        strides = r.choice(((1, 1), (2, 2), (2, 1)))[:rank]
        if kind == "dense":
            self.convolve(self.width(), (3, 3), strides)
        elif kind == "depthwise":
            self.convolve(self.width(), (1, 1))
            self.convolve(self.channels, (r.choice((3, 5, 7)),) * 2, strides, self.channels)
            self.convolve(self.width(), (1, 1))
        elif kind == "pool":
            op = r.choice(("MaxPool", "AveragePool"))
            self.layers.then(op, kernel_shape=[3] * rank, strides=strides, pads=[1] * 2 * rank)
            self.positions /= math.prod(strides)
        elif self.positions * self.channels < 2e5:
            if r.random() < 0.5:
                resized(self.layers, [2] * rank, r.choice(("nearest", "linear")))
            else:
                filters = weights(self.channels, self.channels, *[4] * rank)
                self.layers.then("ConvTranspose", filters, strides=[2] * rank, pads=[1] * 2 * rank)
            self.positions *= 2**rank

    def with_head(self) -> Layers:
        r = self.r
        head = r.choice(("features", "mask", "flat mask", "pixels" if self.rank == 2 else "mask"))
        outputs = {"features": 24, "pixels": 27}.get(head, r.choice((1, 1, 2)))
        self.convolve(outputs, r.choice(((1, 1), (3, 3), (7, 3))))
        if head == "pixels":
            return self.layers.then("DepthToSpace", blocksize=3, mode="CRD")
        self.layers.then("Tanh")
        return self.layers.then("Flatten") if head == "flat mask" else self.layers


@family
def image_network(r: Random) -> Layers:
    return Network(r, 2).with_head()


@family
def sound_network(r: Random) -> Layers:
    return Network(r, 1).with_head()


def block(r: Random) -> tuple[Layers, int]:
    """A tensor of about half a million elements, with long and short axes, and one of its axes."""
    shape = [r.choice((2, 3, 7, 16, 50)) for _ in range(r.choice((1, 2, 3)))]
    shape.insert(r.randrange(len(shape) + 1), max(500_000 // math.prod(shape), 2))
    free_axes = {axis for axis in range(len(shape)) if r.random() < 0.6}
    return Layers(shape, free_axes), r.randrange(len(shape))


@family
def reduction(r: Random) -> Layers:
    layers, axis = block(r)
    op = r.choice(("ReduceMean", "ReduceMax", "ReduceL2", "Softmax", "LogSoftmax", "ArgMax"))
    if op.startswith("Reduce"):
        return layers.then(op, axes=[axis])
    layers.then(op, axis=axis)
    return layers.then("Cast", to=onnx.TensorProto.FLOAT) if op == "ArgMax" else layers


@family
def movement(r: Random) -> Layers:
    layers, axis = block(r)
    if r.random() < 0.5:
        size = layers.x.shape[axis]
        places = np.random.default_rng(2).integers(0, size, size)
        return layers.then("Gather", places, axis=axis).then("Neg")
    order = list(range(layers.x.ndim))
    while order == sorted(order):
        r.shuffle(order)
    return layers.then("Transpose", perm=order).then("Neg")


@family
def ordered(r: Random) -> Layers:
    length = r.choice((64, 1000, 8400, 50_000))
    layers = Layers((max(1, r.choice((50_000, 200_000)) // length), length), {0})
    if r.random() < 0.3:
        return layers.then("CumSum", np.array(1))
    return layers.then("TopK", ints(min(r.choice((1, 5, 300, length)), length)), results=2)


@family
def spectrum(r: Random) -> Layers:
    """A short-time Fourier transform or its inverse, as speech models spell them."""
    window, hop = r.choice(((20, 5), (256, 128), (400, 160), (512, 128), (1024, 256)))
    bins, batch = window + 2, r.choice((1, 1, 4))
    frames = max(int(min(WORK / (bins * window), ELEMENTS / bins)) // batch, 4)
    filters = weights(bins, 1, window)
    if r.random() < 0.5:
        return Layers((batch, bins, frames), {0, 2}).then("ConvTranspose", filters, strides=[hop])
    layers = Layers((batch, 1, frames * hop), {0, 2})
    layers.then("Pad", ints(0, 0, window // 2, 0, 0, window // 2), mode="reflect")
    return layers.then("Conv", filters, strides=[hop]).then("Abs")


@family
def detection_head(r: Random) -> Layers:
    """Two thin convolutions of one feature map, each an output with its channels last."""
    channels, window = r.choice((16, 32, 64, 128)), r.choice(((1, 1), (3, 3)))
    layers = image(r, channels, 3e5 / channels).then("Relu")
    features = layers.last
    for outputs in (r.choice((1, 2, 3)), r.choice((2, 4, 12))):
        if layers.last != features:
            layers.output(resume_at=features)
        convolve(layers, channels, outputs, window).then("Transpose", perm=[0, 2, 3, 1])
        layers.then("Reshape", ints(0, -1, outputs)).then("Sigmoid")
    return layers


@family
def mobile_block(r: Random) -> Layers:
    """An inverted residual block, which may squeeze and excite its channels."""
    narrow, side = r.choice((16, 24, 40, 96)), r.choice((3, 3, 5))
    wide = narrow * r.choice((2, 4, 6))
    layers = image(r, narrow, min(WORK / 2 / (narrow * wide), ELEMENTS / wide))
    convolve(layers, narrow, wide, (1, 1)).then("HardSwish")
    spread = convolve(layers, wide, wide, (side, side), group=wide).then("HardSwish").last
    if r.random() < 0.5:
        convolve(layers.then("GlobalAveragePool"), wide, wide // 4, (1, 1)).then("Relu")
        convolve(layers, wide // 4, wide, (1, 1)).then("HardSigmoid").then("Mul", spread)
    return convolve(layers, wide, narrow, (1, 1)).then("Add", "x")


@family
def long_row(r: Random) -> Layers:
    """The logits of one token, or the samples of one recording."""
    layers = Layers((1, r.choice((32_000, 151_936, 480_000))), {r.choice((0, 1))})
    op = r.choice(("Softmax", "LogSoftmax", "ArgMax", "ReduceL2"))
    if op == "ReduceL2":
        return layers.then(op, axes=[1])
    layers.then(op, axis=1)
    return layers.then("Cast", to=onnx.TensorProto.FLOAT) if op == "ArgMax" else layers


def through_bytes(layers: Layers, reach: float = 4) -> Layers:
    """Quantises and dequantises `last`, to a range of `reach` on either side of 0."""
    layers.tolerance = 4e-2  # A rounding that falls the other way moves a result by a step.
    parameters = np.array(reach / 128, np.float32), np.array(120, np.uint8)
    return layers.then("QuantizeLinear", *parameters).then("DequantizeLinear", *parameters)


def quantised_weights(layers: Layers, *shape: int, axis: int) -> str:
    """They have 7 bits, since onnxruntime's sums of larger ones saturate on some processors."""
    steps = np.random.default_rng(1).integers(-63, 64, shape, np.int8)
    scales = np.linspace(0.5, 1, shape[axis]) / (36 * math.sqrt(steps.size / shape[axis]))
    zeros = np.zeros(shape[axis], np.int8)
    return layers.aside(steps, "DequantizeLinear", scales.astype(np.float32), zeros, axis=axis)


def quantised_convolution(
    layers: Layers, inputs: int, outputs: int, side: int, stride: int = 1, group: int = 1
) -> Layers:
    filters = quantised_weights(layers, outputs, inputs // group, side, side, axis=0)
    layers.then("Conv", filters, strides=[stride] * 2, pads=[side // 2] * 4, group=group)
    return through_bytes(layers)


@family
def int8_convolutions(r: Random) -> Layers:
    widths = [r.choice(CHANNELS[2:]), *r.choices(CHANNELS[6:], k=2)]
    sides = r.choices((1, 3, 3), k=2)
    work = sum(a * b * side**2 for a, b, side in zip(widths, widths[1:], sides, strict=False))
    layers = through_bytes(image(r, widths[0], min(2 * WORK / work, ELEMENTS / max(widths))))
    for inputs, outputs, side in zip(widths, widths[1:], sides, strict=False):
        quantised_convolution(layers, inputs, outputs, side, r.choice((1, 1, 2)))
    return layers


@family
def int8_mobile_block(r: Random) -> Layers:
    narrow = r.choice((16, 24, 40, 96))
    wide = narrow * r.choice((2, 4, 6))
    layers = through_bytes(image(r, narrow, min(WORK / 2 / (narrow * wide), ELEMENTS / wide)))
    given = layers.last
    quantised_convolution(layers, narrow, wide, 1)
    quantised_convolution(layers, wide, wide, r.choice((3, 3, 5)), group=wide)
    through_bytes(quantised_convolution(layers, wide, narrow, 1).then("Add", given), 6)
    if r.random() < 0.5:
        through_bytes(layers.then("MaxPool", kernel_shape=[3, 3], strides=[2, 2]), 6)
    return layers


def rows_of(r: Random) -> tuple[Layers, int, int]:
    depth, columns = r.choice((64, 384, 1000, 4096)), r.choice((10, 100, 768, 3000))
    rows = min(r.choice((2e6, WORK)) / (depth * columns), 1e6 / max(depth, columns))
    return Layers((max(1, int(rows)), depth), {0}), depth, columns


@family
def int8_product(r: Random) -> Layers:
    layers, depth, columns = rows_of(r)
    through_bytes(layers).then("MatMul", quantised_weights(layers, depth, columns, axis=1))
    return through_bytes(layers)


def matmul_nbits(
    layers: Layers, depth: int, columns: int, *, bits: int, block: int, accuracy: int
) -> Layers:
    random, blocks = np.random.default_rng(1), -(-depth // block)
    codes = random.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    scales = random.random(columns * blocks, np.float32) / 2**bits
    layers.tolerance = 2e-2 if accuracy == 4 else layers.tolerance
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return layers.then(
        "MatMulNBits", codes, scales, accuracy_level=accuracy, domain="com.microsoft", **sizes
    )


@family
def block_product(r: Random) -> Layers:
    bits, block = r.choice((4, 4, 4, 8)), r.choice((16, 32, 32, 128))
    return matmul_nbits(*rows_of(r), bits=bits, block=block, accuracy=r.choice((0, 4, 4)))
