"""The GPU check's figures, as the tables of the performance page."""

import re
from pathlib import Path
from typing import Any

from harness.tables import markdown, si
from harness.workload import label

_EXACT_PEERS = {"cuSPARSE": "cuSPARSE", "cuBLAS": "PyTorch", "compile": "torch.compile"}


class _Figures:
    def __init__(self, figures: dict[str, Any]) -> None:
        self.specs: list[str] = figures["specs"]
        self._suite, self._peers = figures["suite"], figures["peers"]

    def ours(self, spec: str, variant: str) -> dict[str, Any]:
        found: dict[str, Any] = self._suite.get(f"{spec}/{variant}", {})
        return found

    def rate(self, spec: str, variant: str) -> float:
        return float(self.ours(spec, variant).get("edges", 0))

    def peer(self, spec: str, name: str, figure: str = "rate") -> float:
        return float(self._peers.get(spec, {}).get(name, {}).get(figure) or 0)

    def others(self, kind: str) -> list[tuple[str, dict[str, Any]]]:
        runs = self._suite.items()
        return [
            (name.split("/")[0], run)
            for name, run in runs
            if name.startswith(kind) and "edges" in run
        ]


def _ratio(top: float, bottom: float) -> str:
    return f"{top / bottom:.1f}x" if top and bottom else "-"


def _defaults_row(figures: _Figures, spec: str) -> list[str]:
    run, rate = figures.ours(spec, "cuda/large"), figures.rate(spec, "cuda/large")
    peer = max(_EXACT_PEERS, key=lambda name: figures.peer(spec, name))
    theirs = figures.peer(spec, peer)
    kernel = re.search(r"(\w+) kernel", run.get("kernel", ""))
    return [
        label(spec),
        si(rate),
        _EXACT_PEERS[peer] if theirs else "-",
        si(theirs),
        _ratio(rate, theirs),
        kernel[1] if kernel else "-",
        f"{run['warm_up']:.1f} s" if rate else "-",
    ]


def _math_row(figures: _Figures, spec: str) -> list[str] | None:
    """None for a workload without such peers. One that gets no panels has no rate."""
    cells = []
    for math, peer in (("bf16x3", "TF32"), ("fp16", "half")):
        run = figures.ours(spec, f"cuda_{math}/large")
        rate = run["edges"] if "panels" in run.get("kernel", "") else 0
        cells += [si(rate), si(figures.peer(spec, peer)), _ratio(rate, figures.peer(spec, peer))]
    return [label(spec), *cells] if figures.peer(spec, "TF32") else None


def _paths_row(figures: _Figures, spec: str) -> list[str]:
    return [
        label(spec),
        *(si(figures.rate(spec, f"cuda_{path}/large")) for path in ("host_rows", "float64")),
        *(si(figures.ours(spec, f"cuda_eager/{n}").get("seconds"), "s") for n in (1, 64, 1024)),
        si(figures.rate(spec, "gradient_cuda")),
    ]


def _network_row(figures: _Figures, spec: str, native_spec: str) -> list[str]:
    """In rows a second."""
    ours = figures.ours(native_spec, "cuda/large").get("seconds")
    rows = int(native_spec.rpartition("rows=")[2] or 0)
    cells = [spec, str(rows or "-"), si(ours and rows / ours)]
    for peer in ("cuBLAS", "TF32"):
        theirs = figures.peer(spec, peer, "seconds")
        cells += [si(theirs and rows / theirs), _ratio(theirs, ours or 0)]
    return [*cells, si(figures.ours(native_spec, "cuda/1").get("seconds"), "s")]


def gpu_tables(data: dict[str, Any]) -> dict[str, str]:
    """By name, with that of the defaults first."""
    figures = _Figures(data)
    specs = figures.specs
    return {
        "defaults": markdown(
            ["Workload", "dagmill", "Fastest peer", "Its rate", "Ratio", "Kernel", "Settled after"],
            (_defaults_row(figures, spec) for spec in specs),
        ),
        "math": markdown(
            ["Workload", "`bf16x3`", "TF32 peer", "Ratio", "`fp16`", "Half peer", "Ratio"],
            filter(None, (_math_row(figures, spec) for spec in specs)),
        ),
        "paths": markdown(
            ["Workload", "Host rows", "float64", "1 row", "64 rows", "1,024 rows", "Gradient"],
            (_paths_row(figures, spec) for spec in specs if ":rows=" not in spec),
        ),
        "networks": markdown(
            ["Network", "Rows", "Rows a second", "PyTorch", "Ratio", "With TF32", "Ratio", "1 row"],
            (_network_row(figures, *specs) for specs in data.get("networks", {}).items()),
        ),
        "code": markdown(
            ["Edges in one kernel", "Rate"],
            (
                [si(run["edges"] * run["seconds"] / run["rows"]), si(run["edges"])]
                for _, run in figures.others("chain")
            ),
        ),
        "challenge": markdown(
            ["Network", "Official", "Evaluated"],
            (
                [spec, si(run["edges"]), si(run["evaluated"])]
                for spec, run in figures.others("challenge")
            ),
        ),
    }


def write_page(page: Path, data: dict[str, Any]) -> None:
    """Replaces the table that follows each comment `<!-- gpu_check: NAME -->`."""
    tables = gpu_tables(data)
    pattern = r"(<!-- gpu_check: (\w+) -->\n)(?:\|.*\n)*"
    page.write_text(re.sub(pattern, lambda match: match[1] + tables[match[2]], page.read_text()))
