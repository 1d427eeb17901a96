"""Matrix products."""

from torch.fx import Node

from braze._native import Value
from braze._torch.metadata import example_of
from braze._torch.ops.call import Call, Operand, aten, lowers


def takes_halves_on_a_cpu(node: Node) -> bool:
    """On a CPU, PyTorch multiplies halves with instructions that braze does not use."""
    example = example_of(node.all_input_nodes[0])
    return bool(example.is_cpu and example.is_floating_point() and example.itemsize < 4)


@lowers(aten.mm.default, aten.bmm.default)
def product(call: Call, a: Value, b: Value) -> Value:
    return a @ b


@lowers(aten.addmm.default, aten.baddbmm.default)
def add_product(
    call: Call, x: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1
) -> Value:
    if call.example.is_cpu:
        # Widened halves round once, after the sum. On a GPU they stay narrow, for the tensor cores.
        a, b = a.widen(), b.widen()
    addend = None if beta == 0 else call.promoted(x)
    return a.gemm(b, addend, call.promoted(alpha), call.promoted(beta))


@lowers(aten.addbmm.default)
def add_products(
    call: Call, x: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1
) -> Value:
    batch, rows, depth = a.shape
    wide = a.swap_axes(0, 1).reshape([rows, batch * depth])
    tall = b.reshape([batch * depth, b.shape[2]])
    return add_product(call, x, wide, tall, beta=beta, alpha=alpha)
