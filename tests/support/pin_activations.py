"""Prints pinned_activations.inc: each activation at float32 points, computed by mpmath."""

import math
import struct
import textwrap
from collections.abc import Callable

from mpmath import mp, mpf  # type: ignore[import-untyped, import-not-found, unused-ignore]

mp.dps = 400

# In the order of dagmill::Activation.
ACTIVATIONS: dict[str, Callable[[mpf], mpf]] = {
    "identity": lambda x: x,
    "relu": lambda x: max(x, 0),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "tanh": mp.tanh,
    "gelu": lambda x: x * mp.ncdf(max(-1000, min(x, 1000))),
    "silu": lambda x: x / (1 + mp.exp(-x)),
    "elu": lambda x: x if x > 0 else mp.expm1(x),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "exp": mp.exp,
    "log": lambda x: mp.log(x) if x >= 0 else mp.nan,
    "sqrt": lambda x: mp.sqrt(x) if x >= 0 else mp.nan,
    "abs": abs,
    "sin": mp.sin,
    "cos": mp.cos,
    "erf": mp.erf,
    "step": lambda x: int(x > 0),
    "square": lambda x: x * x,
    "isnan": lambda x: int(mp.isnan(x)),
    "isinf": lambda x: int(mp.isinf(x)),
}

FLOAT32 = [1e-44, 1e-30, 1e-8, 1e-3, 0.3, 0.625, 1, 2.5, 4, 6, 9.5, 13, 20, 37]
FLOAT32 += [87, 88.5, 89, 103, 200, 708, 709.5, 710, 744, 5e4, 1e7, 1e10, 1e20, 3.4e38]
FLOAT64 = [5e-324, 1e-300, 1e100, 1.7e308]


def literal(value: float) -> str:
    names = {"inf": "kInf", "-inf": "-kInf", "nan": "kNan"}
    return names.get(repr(value), repr(value))


def main() -> None:
    sizes = [struct.unpack("f", struct.pack("f", x))[0] for x in FLOAT32] + FLOAT64
    print("// Made by pin_activations.py. A row is each activation at one x; identity gives x.")
    for x in [0.0] + [math.copysign(size, sign) for size in sizes for sign in (1, -1)]:
        row = ", ".join(literal(float(f(mpf(x)))) for f in ACTIVATIONS.values())
        print(textwrap.fill("{" + row + "},", 100, subsequent_indent=" ", break_on_hyphens=False))


if __name__ == "__main__":
    main()
