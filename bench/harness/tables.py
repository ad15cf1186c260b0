"""Figures as text."""

from collections.abc import Iterable, Sequence

_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""), (1e-3, "m"), (1e-6, "µ"))


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def si(value: float | None, unit: str = "") -> str:
    """Three digits and a prefix, such as `1.50 ms`."""
    if not value:
        return "-"
    scale, prefix = next((entry for entry in _PREFIXES if value >= entry[0]), (1e-9, "n"))
    return f"{digits(value / scale)} {prefix}{unit}".rstrip()


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose columns also line up on a terminal."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)
