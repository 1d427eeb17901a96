"""Matrix products."""

from braze._native import Value
from braze._torch.ops.call import Call, Operand, aten, lowers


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
