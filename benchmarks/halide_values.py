"""braze's indices and expressions, as its JSON gives them, in Halide's terms.

The math is Halide's own, whose logarithm of infinity or NaN is finite. Nothing here models faults,
NaN in a minimum or a maximum, or the overflow of signed integers of 32 bits and more.
"""

import math
import operator
import struct
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import halide as hl
import numpy as np

Json = Any
# An index is a Python number if all its leaves are numbers, and otherwise a Halide expression.
Index = int | hl.Expr
# The values of symbols and variables, by name.
Leaves = Mapping[str, Index]


def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        raise NotImplementedError("NumPy cannot hand bfloat16 to Halide")
    return np.dtype(name)


def halide_type(name: str) -> hl.Type:
    dtype = numpy_type(name)
    if dtype.kind == "b":
        return hl.Bool()
    return {"f": hl.Float, "i": hl.Int, "u": hl.UInt}[dtype.kind](8 * dtype.itemsize)


def atom_value(atom: Json, leaves: Leaves) -> Index:
    if atom["kind"] in ("symbol", "variable"):
        return leaves[atom["name"]]
    args = [index_value(arg, leaves) for arg in atom["args"]]
    is_known = all(isinstance(arg, int) for arg in args)
    combine = {
        "div": operator.floordiv,
        "mod": operator.mod,
        "min": min if is_known else hl.min,
        "max": max if is_known else hl.max,
        "broadcast": lambda a, b: b if a == 1 else a,
    }
    return reduce(combine[atom["kind"]], args)


def index_value(index: Json, leaves: Leaves) -> Index:
    if isinstance(index, int):
        return index
    return index["offset"] + sum(
        term["coefficient"] * math.prod(atom_value(atom, leaves) for atom in term["factors"])
        for term in index["terms"]
    )


def as_affine(index: Json, leaves: Leaves) -> tuple[int, dict[str, int]] | None:
    """`index` as a start and a stride for each variable that varies, if it has that form."""
    if isinstance(index, int):
        return index, {}
    start, strides = index["offset"], {}
    for term in index["terms"]:
        factors = [(atom, atom_value(atom, leaves)) for atom in term["factors"]]
        scale = term["coefficient"] * math.prod(x for _, x in factors if isinstance(x, int))
        match [atom for atom, x in factors if not isinstance(x, int)]:
            case []:
                start += scale
            case [{"kind": "variable", "name": name}]:
                strides[name] = strides.get(name, 0) + scale
            case _:
                return None
    return start, {name: stride for name, stride in strides.items() if stride}


def holds(guard: Json, leaves: Leaves) -> hl.Expr:
    return reduce(operator.and_, (hl.i32(index_value(index, leaves)) >= 0 for index in guard))


def constant(dtype: str, value: float) -> hl.Expr:
    return hl.cast(halide_type(dtype), hl.f64(value) if dtype[0] == "f" else hl.i64(value))


def literal(dtype: str, number: int) -> hl.Expr:
    is_real = dtype[0] == "f"
    return constant(dtype, struct.unpack("d", struct.pack("q", number))[0] if is_real else number)


def identity(combiner: str, dtype: str) -> hl.Expr:
    if combiner in ("min", "max"):
        return halide_type(dtype).max() if combiner == "min" else halide_type(dtype).min()
    return constant(dtype, {"add": 0, "mul": 1}[combiner])


def divide(a: hl.Expr, b: hl.Expr) -> hl.Expr:
    return a / b if a.type().is_float() else hl.div_round_to_zero(a, b)


def remainder(a: hl.Expr, b: hl.Expr) -> hl.Expr:
    return a - b * hl.trunc(a / b) if a.type().is_float() else hl.mod_round_to_zero(a, b)


def power(a: hl.Expr, b: hl.Expr) -> hl.Expr:
    if not a.type().is_float():
        raise NotImplementedError("Halide has no power of integers")
    return hl.pow(a, b)


def erf(x: hl.Expr) -> hl.Expr:
    if x.type().bits() != 32:
        raise NotImplementedError("Halide has erf only for float32")
    return hl.erf(x)


def shift(by: Callable[..., hl.Expr], x: hl.Expr, count: hl.Expr) -> hl.Expr:
    """Shifts in two steps, since Halide leaves a shift by the type's width or more undefined."""
    last = x.type().bits() - 1
    count = hl.cast(hl.UInt(last + 1), count)
    shifted = by(x, hl.min(count, last))
    return hl.select(count > last, by(shifted, 1), shifted)


ELEMENTWISE: dict[str, Callable[..., hl.Expr]] = {
    "neg": operator.neg,
    "not": operator.invert,
    "abs": hl.abs,
    "floor": hl.floor,
    "ceil": hl.ceil,
    "round": hl.round,
    "sqrt": hl.sqrt,
    "exp": hl.exp,
    "log": hl.log,
    "tanh": hl.tanh,
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + hl.exp(-x)),
    "sin": hl.sin,
    "cos": hl.cos,
    "cast": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": divide,
    "rem": remainder,
    "pow": power,
    "min": hl.min,
    "max": hl.max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda x, count: shift(operator.lshift, x, count),
    "shr": lambda x, count: shift(operator.rshift, x, count),
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
    "select": hl.select,
    "fma": lambda a, b, c: a * b + c,
}


def apply(op: str, dtype: str, *operands: hl.Expr) -> hl.Expr:
    if op == "bitcast":
        return hl.reinterpret(halide_type(dtype), *operands)
    if op not in ELEMENTWISE:
        raise NotImplementedError(f"Halide has no counterpart of the op '{op}'")
    result = ELEMENTWISE[op](*operands)
    if dtype == "bool" and not result.type().is_bool():
        return result != 0
    return hl.cast(halide_type(dtype), result)


def expression(nodes: Json, leaves: Leaves, load: Callable[[Json, Leaves], hl.Expr]) -> hl.Expr:
    """The last of `nodes`. `load` reads an element, and must be safe where the guard fails."""
    values: list[hl.Expr] = []
    for node in nodes:
        dtype, operands = node["dtype"], [values[place] for place in node["operands"]]
        here = {**leaves, **{f"$operand{k}": hl.i32(x) for k, x in enumerate(operands)}}
        match node["kind"]:
            case "literal":
                value = literal(dtype, node["number"])
            case "position":
                value = hl.i64(index_value(node["indices"][0], here))
            case "holds":
                value = holds(node["guard"], here)
            case "load":
                value = load(node, here)
                if node["guard"]:
                    value = hl.select(holds(node["guard"], here), value, constant(dtype, 0))
            case "apply":
                value = apply(node["op"], dtype, *operands)
            case "safe_index":
                (x,) = operands
                value = hl.select(x < 0, x + index_value(node["indices"][0], here), x)
            case "safe_divisor":
                (value,) = operands
            case kind:
                raise NotImplementedError(f"Halide has no counterpart of the expression '{kind}'")
        values.append(value)
    return values[-1]
