#!/usr/bin/env python3
"""Fits the approximations behind braze's inline math, and writes src/lowering/math/coefficients.cc.

coefficients.h, beside that file, gives the identity that each table completes. Needs mpmath.
"""

import itertools
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpmath import mp, mpf

mp.prec = 256
OUTPUT = Path(__file__).resolve().parents[1] / "src/lowering/math/coefficients.cc"

Function = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Format:
    """A float type, and the degree of each of its polynomials."""

    name: str
    precision: int
    max_exponent: int
    exp: int
    coth: int
    log: int
    sin: int
    cos: int
    erf: tuple[int, int]

    def round(self, x: mpf, mode: str = "n") -> mpf:
        return mpf(x, prec=self.precision, rounding=mode)


FLOAT32 = Format("float32", 24, 127, exp=4, coth=1, log=2, sin=2, cos=3, erf=(4, 3))
FLOAT64 = Format("float64", 53, 1023, exp=10, coth=4, log=6, sin=5, cos=6, erf=(10, 10))


def horner(coefficients: Sequence[mpf], x: mpf) -> mpf:
    return mp.polyval(coefficients[::-1], x)


def peaks(errors: Sequence[mpf], count: int) -> list[int]:
    """The places of `count` large errors that alternate in sign."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    places = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(places) > count:
        places.pop(0 if abs(errors[places[0]]) < abs(errors[places[-1]]) else -1)
    if len(places) < count:
        raise ArithmeticError("the error does not alternate: try other degrees")
    return places


def remez(
    target: Function, weight: Function, ends: tuple[mpf, mpf], degrees: tuple[int, int]
) -> tuple[list[mpf], list[mpf]]:
    """P and Q, with Q(0) = 1, for which the largest |weight * (P / Q - target)| is least."""
    (low, high), (m, n), samples = ends, degrees, 1000
    xs = [low + (high - low) * mp.sin(mp.pi / 2 * (i + 0.5) / samples) ** 2 for i in range(samples)]
    ys, weights = [target(x) for x in xs], [abs(weight(x)) for x in xs]
    count = m + n + 2
    reference = [(2 * k + 1) * samples // (2 * count) for k in range(count)]
    q = [mpf(1)]
    for _ in range(50):
        # P - y Q = +-level Q / weight is linear once the last round's Q stands on the right.
        rows = [
            [xs[i] ** j for j in range(m + 1)]
            + [-ys[i] * xs[i] ** j for j in range(1, n + 1)]
            + [(-1) ** k * horner(q, xs[i]) / weights[i]]
            for k, i in enumerate(reference)
        ]
        *solution, level = mp.lu_solve(rows, [ys[i] for i in reference])
        p, q = solution[: m + 1], [mpf(1), *solution[m + 1 :]]
        errors = [
            w * (horner(p, x) / horner(q, x) - y) for x, y, w in zip(xs, ys, weights, strict=True)
        ]
        if max(map(abs, errors)) < 1.001 * abs(level):
            print(f"  degrees {degrees}: error 2^{float(mp.log(abs(level), 2)):.1f}")
            return p, q
        reference = peaks(errors, count)
    raise ArithmeticError("the exchange does not converge")


def fit_tail(
    function: Function, head: Sequence[mpf], ends: tuple[mpf, mpf], degree: int
) -> list[mpf]:
    """The terms that follow `head` in the polynomial of least relative error from `function`."""
    power = len(head)
    return remez(
        lambda x: (function(x) - horner(head, x)) / x**power,
        lambda x: x**power / function(x),
        ends,
        (degree, 0),
    )[0]


def fit_even_tail(function: Function, head: Sequence[mpf], reach: mpf, degree: int) -> list[mpf]:
    """The same for an even function on [-reach, reach], as a polynomial in the square."""
    return fit_tail(lambda z: function(mp.sqrt(z)), head, (mpf(0), reach**2), degree)


def log_over_s(s: mpf) -> mpf:
    return mp.log((2 + s) / (2 - s)) / s


# Rounding the quotient by ln 2 lets a reduced argument stray a little past half of it.
EXP_REACH = mp.ln2 / 2 * 1.0001
LOG_REACH = 2 * (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)


def evaluate_erf(f: Format, x: mpf, p: list[mpf], q: list[mpf], cubic: mpf, fused: bool) -> mpf:
    """What the compiled code computes, rounding for rounding."""

    def fma(a: mpf, b: mpf, c: mpf) -> mpf:
        return f.round((a * b if fused else f.round(a * b)) + c)

    def polynomial(coefficients: list[mpf]) -> mpf:
        total = mpf(0)
        for coefficient in reversed(coefficients):
            total = fma(total, f.round(x * x), coefficient)
        return total

    w = f.round(f.round(x * polynomial(p)) / polynomial(q))
    return f.round(w * fma(-w, w, cubic))


def fit_erf(f: Format) -> dict[str, mpf | list[mpf]]:
    epsilon = mpf(2) ** -f.precision
    # Rounded down, so that the peak of w (cubic - w^2) is just short of 1 and no result exceeds it.
    cubic = f.round(3 / mp.cbrt(4), "d")
    crest = mp.sqrt(cubic / 3)
    shortfall = 1 / (2 * crest**3) - 1
    saturation = mp.erfinv(1 - epsilon / 2)

    def w(x: mpf) -> mpf:
        y = mp.erf(x)
        return 2 * crest * mp.sin(mp.asin(y * (1 + shortfall * (1 - y * y))) / 3)

    def weight(x: mpf) -> mpf:
        # At the peak the slope vanishes, and an error in w counts by its square.
        return x * mp.hypot(cubic - 3 * w(x) ** 2, mp.sqrt(epsilon)) / mp.erf(x)

    ends = (mpf(0), saturation**2)
    fit = remez(lambda z: w(mp.sqrt(z)) / mp.sqrt(z), lambda z: weight(mp.sqrt(z)), ends, f.erf)
    # Rounding costs least just under a power of two, which is where this puts P(0) and Q(0).
    p, q = ([f.round(c * 1.625) for c in polynomial] for polynomial in fit)
    limit = next(
        x
        for x in (f.round(saturation + mpf(i) / 4096) for i in range(1000))
        if all(evaluate_erf(f, x, p, q, cubic, fused) == 1 for fused in (True, False))
    )
    return {"erf_numerator": p, "erf_denominator": q, "erf_cubic": cubic, "erf_limit": limit}


def turn_words(f: Format) -> list[int]:
    """Enough of the bits of 2^-precision / (2 pi) to reduce the format's largest number."""
    count = (f.max_exponent + 1) // 32 + 3 * (f.precision // 32 + 1) + 1
    with mp.workprec(32 * count + 64):
        bits = int(mp.ldexp(1 / (2 * mp.pi), 32 * count - f.precision))
    return [(bits >> 32 * i) & 0xFFFFFFFF for i in reversed(range(count))]


def fit_format(f: Format) -> dict[str, mpf | list[mpf] | list[int]]:
    one, two = [mpf(1)], [mpf(2)]
    ln2_high = mpf(mp.ln2, prec=f.precision - (f.max_exponent + 1).bit_length())
    return {
        "ln2_high": ln2_high,
        "ln2_low": mp.ln2 - ln2_high,
        "exp": fit_tail(mp.exp, one, (-EXP_REACH, EXP_REACH), f.exp),
        "tanh": fit_even_tail(lambda r: r * mp.coth(r), one, EXP_REACH / 2, f.coth),
        "sigmoid": fit_even_tail(lambda r: r * mp.coth(r / 2), two, EXP_REACH, f.coth),
        "log": fit_even_tail(log_over_s, one, LOG_REACH, f.log),
        "sin": fit_even_tail(mp.sinc, one, mp.pi / 4, f.sin),
        "cos": fit_even_tail(mp.cos, one, mp.pi / 4, f.cos),
        "turn_words": turn_words(f),
        **fit_erf(f),
    }


def fit_power() -> dict[str, list[mpf]]:
    return {
        "log": fit_even_tail(log_over_s, [mpf(1), mpf(1) / 12], LOG_REACH, 7),
        "exp": fit_tail(mp.exp, [mpf(1), mpf(1), mpf(0.5)], (-EXP_REACH, EXP_REACH), 9),
    }


def literal(f: Format, value: mpf | int | Iterable[mpf | int]) -> str:
    if isinstance(value, int):
        return f"{value:#010x}"
    if isinstance(value, mpf):
        digits, exponent = float(f.round(value)).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}"
    return "{" + ", ".join(literal(f, item) for item in value) + "}"


def definition(result: str, name: str, f: Format, fields: dict[str, mpf | list]) -> str:
    members = "".join(f".{field} = {literal(f, value)},\n" for field, value in fields.items())
    return (
        f"const {result}& {name}() {{\n"
        f"static const {result} table = {{\n{members}}};\nreturn table;\n}}\n\n"
    )


def main() -> None:
    text = "// Written by tools/fit_math.py.\n\n"
    text += '#include "lowering/math/coefficients.h"\n\nnamespace braze::math {\n\n'
    for f in (FLOAT32, FLOAT64):
        print(f.name)
        text += definition("Coefficients", f"{f.name}_coefficients", f, fit_format(f))
    print("pow")
    text += definition("PowerCoefficients", "power_coefficients", FLOAT64, fit_power())
    OUTPUT.write_text(text + "}  // namespace braze::math\n")
    subprocess.run(["clang-format-22", "-i", OUTPUT], check=True)


if __name__ == "__main__":
    main()
