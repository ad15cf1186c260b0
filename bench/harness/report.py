"""The CPU comparison's figures as Markdown and as a chart."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from harness.tables import digits, markdown, si

Result = dict[str, Any]

_OURS, _THEIRS = "#1f6fb4", "#9aa0a6"


def _rate(result: Result, name: str | None) -> float | None:
    rate: float | None = result["contenders"].get(name, {}).get("rate")
    return rate


def _ratio(result: Result) -> str:
    return f"{result['ratio']:.2f}x" if result["ratio"] else "-"


def _best_setting(result: Result) -> str:
    return str(result["contenders"].get(result["fastest_peer"], {}).get("setting", "-"))


def summary(result: Result) -> list[str]:
    peer = result["fastest_peer"]
    return [si(_rate(result, "dagmill")), peer or "-", si(_rate(result, peer)), _ratio(result)]


_SUMMARY = ["dagmill", "Fastest peer", "Its rate", "Ratio"]


def _workloads(results: list[Result], peaks: dict[str, float]) -> Iterator[str]:
    def share(rate: float | None, peak: float | None) -> str:
        return f"{rate / peak:.0%}" if rate and peak else "-"

    def row(result: Result) -> list[str]:
        ours, avx2, peak = (
            _rate(result, "dagmill"),
            _rate(result, "dagmill AVX2"),
            max(peaks.values()),
        )
        return [
            *(result["spec"], f"{result['rows']:,}", *summary(result)),
            *(share(ours, peak), si(avx2), share(avx2, peaks.get("avx2"))),
        ]

    yield "## Workloads\n\nRates are edge evaluations a second, in float32.\n"
    header = ["Workload", "Rows", *_SUMMARY, "Of peak", "With AVX2", "Of its peak"]
    yield markdown(header, map(row, results))
    names = sorted({name for r in results for name in r["contenders"] if "dagmill" not in name})
    yield "## Every peer\n"
    yield markdown(
        ["Workload", *names, "The fastest one's setting"],
        (
            [
                result["spec"],
                *(si(_rate(result, name)) for name in names),
                _best_setting(result),
            ]
            for result in results
        ),
    )


def _by_batch(title: str, results: list[Result]) -> Iterator[str]:
    sizes = sorted({result["rows"] for result in results})
    cells: dict[str, dict[int, str]] = {}
    for result in results:
        seconds = si(result["contenders"]["dagmill"]["seconds"], "s")
        cells.setdefault(result["spec"], {})[result["rows"]] = f"{seconds}, {_ratio(result)}"
    yield f"## {title}\n\nThe time of a call, and the ratio to the fastest peer, by rows.\n"
    yield markdown(
        ["Workload", *(f"{size:,}" for size in sizes)],
        ([spec, *(row.get(size, "-") for size in sizes)] for spec, row in cells.items()),
    )


def _networks(results: list[Result], loading: list[Result]) -> Iterator[str]:
    names = list(dict.fromkeys(name for result in results for name in result["contenders"]))
    yield "## Real networks\n\nRates are rows a second, in float32.\n"
    yield markdown(
        ["Network", "Rows", *names, "Ratio", "The fastest peer's setting"],
        (
            [
                *(result["spec"], f"{result['rows']:,}"),
                *(si(_rate(result, name)) for name in names),
                *(_ratio(result), _best_setting(result)),
            ]
            for result in results
        ),
    )

    def cost(result: Result, name: str) -> str:
        record = result["contenders"].get(name)
        return f"{si(record['seconds'], 's')}, {si(record['bytes'], 'B')}" if record else "-"

    yield "The time and the peak memory to load each one and run its first row.\n"
    yield markdown(
        ["Network", "File", *names],
        ([r["spec"], si(r["file_bytes"], "B"), *(cost(r, n) for n in names)] for r in loading),
    )


def _budget_row(figure: dict[str, Any]) -> list[str]:
    def show(value: float) -> str:
        unit = figure["unit"]
        if unit == "edges/s":
            return f"{si(value)} {unit}"
        return f"{digits(value)}x" if unit == "x" else si(value, unit) if value else "0"

    value, most, least = figure["value"], figure["at_most"], figure["at_least"]
    budget = ""
    if most is not None:
        budget = f"at most {show(most)}, {'met' if value <= most else 'missed'}"
    elif least is not None:
        budget = f"at least {show(least)}, {'met' if value >= least else 'missed'}"
    return [figure["what"], figure["through"], show(value), budget]


def _sections(figures: dict[str, Any]) -> Iterator[str]:
    yield "# dagmill beside its CPU peers\n"
    peaks = ", ".join(f"{si(rate)} with {name}" for name, rate in figures["peaks"].items())
    facts = {**figures["machine"], "Multiply-add peak": peaks}
    yield "".join(f"- {name}: {value}\n" for name, value in facts.items())
    if results := figures.get("workloads"):
        yield from _workloads(results, figures["peaks"])
    for title, key in (("Small batches", "small"), ("Batch size", "batch")):
        if results := figures.get(key):
            yield from _by_batch(title, results)
    if results := figures.get("density"):
        yield f"## Density\n\n{results[0]['spec'].partition(',density')[0]}\n"
        rows = ([f"{100 * result['density']:g}%", *summary(result)] for result in results)
        yield markdown(["Density", *_SUMMARY], rows)
    if results := figures.get("challenge"):
        yield "## Graph Challenge\n\nThe first rates are official: every edge for every row."
        yield "The last count only the multiply-adds that were done.\n"
        yield markdown(
            ["Network", "Rows", *_SUMMARY, "Evaluated by dagmill", "By the peer"],
            (
                [
                    r["spec"],
                    f"{r['rows']:,}",
                    *summary(r),
                    si(r.get("evaluated")),
                    si(r.get("peer_evaluated")),
                ]
                for r in results
            ),
        )
    if results := figures.get("networks"):
        yield from _networks(results, figures.get("network_loading", []))
    if results := figures.get("budgets"):
        yield "## Budgets\n"
        yield markdown(["What", "Through", "Measured", "Budget"], map(_budget_row, results))
    if figures["problems"]:
        yield "## Problems\n"
        yield "".join(f"- {problem}\n" for problem in figures["problems"])


def to_markdown(figures: dict[str, Any]) -> str:
    return "\n".join(_sections(figures))


def _draw_workloads(axes: Any, results: list[Result]) -> None:
    results = [result for result in results if result["ratio"]]
    places = range(len(results))
    ours = [(_rate(result, "dagmill") or 0) / 1e9 for result in results]
    theirs = [(_rate(result, result["fastest_peer"]) or 0) / 1e9 for result in results]
    bars = axes.barh([p - 0.2 for p in places], ours, 0.4, color=_OURS, label="dagmill")
    axes.bar_label(bars, [f"{r['ratio']:.1f}x" for r in results], padding=3, weight="bold", size=9)
    bars = axes.barh([p + 0.2 for p in places], theirs, 0.4, color=_THEIRS, label="fastest peer")
    axes.bar_label(bars, [r["fastest_peer"] for r in results], padding=3, color="#555", size=8)
    axes.set_yticks(places, [result["spec"] for result in results])
    axes.invert_yaxis()
    axes.margins(x=0.14, y=0.01)
    axes.set_xlabel("billions of edge evaluations a second")
    axes.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))


def _draw_ratios(axes: Any, results: list[Result], key: str) -> None:
    lines: dict[str, list[tuple[float, float]]] = {}
    for result in results:
        if result["ratio"]:
            name = result["spec"].partition(",density")[0].removeprefix("dense:widths=")
            lines.setdefault(name, []).append((result[key], result["ratio"]))
    for name, points in lines.items():
        axes.loglog(*zip(*points, strict=True), marker="o", markersize=3, label=name)
    axes.axhline(1, color=_THEIRS, linewidth=1)
    axes.set(xlabel=key, ylabel="speed over the fastest peer's")
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    if key == "density":
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axes.legend(frameon=False, fontsize=8)


def draw(figures: dict[str, Any], path: Path) -> None:
    """Writes `path` as SVG and as PNG, if there is anything to show."""
    sweeps = [name for name in ("density", "batch") if figures.get(name)]
    left = ["workloads"] if figures.get("workloads") else []
    if not left and not sweeps:
        return
    style = {"axes.spines.top": False, "axes.spines.right": False, "svg.fonttype": "none"}
    with rc_context(style):
        chart = Figure((7 * len(left) + 4.5 * bool(sweeps), 6.5), layout="constrained")
        layout: Any = [[*left, *left, name] for name in sweeps] or [left]
        for name, axes in chart.subplot_mosaic(layout).items():
            if name == "workloads":
                _draw_workloads(axes, figures[name])
            else:
                _draw_ratios(axes, figures[name], "rows" if name == "batch" else name)
        chart.suptitle(figures["machine"]["Processor"], x=0.99, ha="right", size=9)
        for suffix in (".svg", ".png"):
            chart.savefig(path.with_suffix(suffix), dpi=130)
