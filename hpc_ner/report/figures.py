"""A board's figures. Series differ in marker or hatching as well as in colour, and the colours are Okabe and Ito's."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from hpc_ner.report.boards import Board, split_by
from hpc_ner.report.breakdowns import MAX_TYPES, error_rates, heat_table, seconds, types_table
from hpc_ner.report.contents import MARK
from hpc_ner.report.escaping import printable
from hpc_ner.report.metrics import ERROR_KINDS
from hpc_ner.report.table import Table
from hpc_ner.report.trainings import read_trainings

MAX_PANELS = 6
MAX_CURVES = 120
MAX_POINTS = 60
_WIDTH = 6.9
"""Inches: the text width of a two-column paper."""
_TITLE_HEIGHT = 0.2
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C8C8C")
_MARKERS = "osD^vPX<"
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#777777",
    "grid.color": "#e6e6e6",
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "figure.constrained_layout.w_pad": 0.07,
    "text.parse_math": False,  # a name may hold $
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "hpc_ner",
}
_NO_DATE: dict[str, dict[str, str | None]] = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def encode(figure: Figure, extension: str, part: Bbox | None = None) -> bytes:
    file = io.BytesIO()
    metadata = _NO_DATE.get(extension, {}) | ({} if part else {"Creator": MARK})
    figure.savefig(file, format=extension, dpi=150, metadata=metadata, bbox_inches=part)
    figure.set_layout_engine(None)  # laid out once, for all formats
    return file.getvalue()


def inline_svg(figure: Figure) -> str:
    """Without the title, which the page sets as a heading."""
    width, height = figure.get_size_inches()
    svg = encode(figure, "svg", Bbox.from_bounds(0, 0, width, height - _TITLE_HEIGHT)).decode()
    return " ".join(svg[svg.index("<svg") :].split())


def _label(name: str, most: int = 36) -> str:
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _look(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _figure(title: str, height: float, width: float = _WIDTH) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(_label(title, 90), x=0.008, ha="left", fontsize=9.5)  # bold would double the time to embed fonts
    return figure


def _panels(title: str, names: Sequence[str], x: str, y: str) -> tuple[Figure, dict[str, Axes]]:
    shown, across = names[:MAX_PANELS], min(len(names), 3)
    title += f" (first {len(shown)} of {len(names)} datasets)" * (len(names) > len(shown))
    figure, down = _figure(title, 0.9 + 2.1 * ceil(len(shown) / across)), ceil(len(shown) / across)
    panels: dict[str, Axes] = {}
    for at, name in enumerate(shown):
        panels[name] = axes = figure.add_subplot(down, across, at + 1, sharey=next(iter(panels.values()), None))
        axes.set(title=_label(name, 30), xlabel=x, ylabel="" if at % across else y)
        axes.tick_params(labelleft=not at % across)
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
    return figure, panels


def _legend(figure: Figure, handles: Sequence[Any], names: Sequence[str], *, beside: bool = False) -> None:
    labels = list(map(_label, names))
    if beside:
        figure.legend(handles, labels, loc="outside right center")
        return
    across = min(len(labels), 115 // (max(map(len, labels)) + 8))
    down = ceil(len(labels) / across)
    figure.set_figheight(figure.get_figheight() + 0.17 * (down - 1))
    figure.legend(handles, labels, loc="outside lower center", ncols=ceil(len(labels) / down))


def _frame_scores(axes: Axes) -> None:
    """With room round them, so that a trifling difference does not fill the figure."""
    low, high = axes.get_ylim()
    axes.set_ylim(max(-0.01, low - 0.03), min(1.01, high + 0.03))


def shots_figure(board: Board) -> Figure:
    figure, panels = _panels(f"F1 against shots, {board.title}", board.datasets, "Shots", "Macro F1")
    for dataset, axes in panels.items():
        by_shots = sorted(split_by(tuple(own for own in board.trials if own.dataset == dataset), "shots").items())
        for at, system in enumerate(board.featured):
            means = [board.mean(system, trials) for _, trials in by_shots]
            low, mean, high = np.array(
                [(own.low, own.mean, own.high) if own else (None,) * 3 for own in means], float
            ).T
            # Side by side, so that no interval hides another.
            x = np.arange(len(means)) + 0.035 * (at - (len(board.featured) - 1) / 2)
            axes.plot(x, mean, **_look(at))
            axes.vlines(x, low, high, color=_look(at)["color"], linewidth=0.9)
        axes.set_xticks(range(len(by_shots)), [str(shots) for (shots,), _ in by_shots])
        axes.set_xlim(-0.35, len(by_shots) - 0.65)
    _frame_scores(axes)
    handles = [Line2D([], [], **_look(at)) for at in range(len(board.featured))]
    _legend(figure, handles, list(map(str, board.featured)), beside=len(panels) == 1)
    return figure


def _heat_figure(table: Table) -> Figure:
    means = np.array([[own.mean for own in line.entries] for line in table.lines], dtype=float)
    rows, columns = means.shape
    names = [_label(": ".join(line.keys)) for line in table.lines]
    headings = [fill(_label(name, 22), 12) for name in table.columns]
    depth = max(heading.count("\n") for heading in headings)
    longest = max(len(part) for heading in headings for part in heading.split("\n"))
    cell_width = max(0.36, 0.068 * longest, *(0.072 * len(_label(name, 14)) / width for name, width in table.spans))
    entries = [own for line in table.lines for own in line.entries]
    title = table.title + " (*: best or tied)" * any(own.is_leader for own in entries)
    title += " (n/a: incomplete)" * any(own.is_hole for own in entries)
    width = max(0.3 + 0.068 * max(map(len, names)) + cell_width * columns, 0.075 * min(len(title), 90), 3)
    figure = _figure(title, 0.75 + 0.185 * (rows + depth), width)
    rule = -1.05 - 0.7 * depth
    axes = figure.add_subplot(xlim=(0, columns), ylim=(rows, rule - 1))
    axes.set_axis_off()
    axes.pcolormesh(means, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
    for row, (name, line) in enumerate(zip(names, table.lines, strict=True)):
        axes.annotate(name, (0, row + 0.5), (-4, 0), textcoords="offset points", ha="right", va="center")
        for column, (own, mean) in enumerate(zip(line.entries, means[row], strict=True)):
            text = "n/a" if own.is_hole else own.text if np.isnan(mean) else f"{mean:.2f}"
            text, colour = text + "*" * own.is_leader, "white" if mean > 0.62 else "black"
            axes.text(column + 0.5, row + 0.55, text, color=colour, size=7, ha="center", va="center", in_layout=False)
    for column, heading in enumerate(headings):
        axes.annotate(heading, (column + 0.5, 0), (0, 3), textcoords="offset points", ha="center")
    for (name, width), end in zip(table.spans, accumulate(width for _, width in table.spans), strict=True):
        axes.annotate(_label(name, 14 * width), (end - width / 2, rule - 0.25), ha="center")
        axes.hlines(rule, end - width + 0.08, end - 0.08, "#999999", linewidth=0.5)
        axes.vlines(end, 0, rows, "white", linewidth=3)
    return figure


def errors_figure(board: Board) -> Figure:
    rates = np.array([error_rates(board, system) for system in board.featured])
    figure = _figure(f"Errors by kind, {board.title}", 1.1 + 0.24 * len(rates))
    axes = figure.add_subplot(xlabel="Errors for 100 gold entities")
    lefts, rows, bars = np.cumsum(rates, axis=1) - rates, range(len(rates)), []
    for kind, (colour, hatch) in enumerate(((0, ""), (1, "/" * 5), (5, ""), (3, "\\" * 5))):
        look = {"color": _COLOURS[colour], "hatch": hatch, "edgecolor": "white", "linewidth": 0.6}
        bars.append(axes.barh(rows, rates[:, kind], 0.72, lefts[:, kind], **look))  # type: ignore[arg-type]
    axes.bar_label(bars[-1], [f"{total:.0f}" for total in rates.sum(axis=1)], padding=3)
    axes.set_yticks(rows, [_label(str(system)) for system in board.featured])
    axes.set(ylim=(len(rates) - 0.5, -0.5), xlim=(0, max(1, 1.07 * rates.sum(axis=1).max())))
    axes.grid(axis="x")
    _legend(figure, bars, ERROR_KINDS)
    return figure


def learning_figure(board: Board) -> Figure | None:
    trainings = read_trainings(board.cells)
    if not (models := list(dict.fromkeys(own.model for own in trainings))[: len(_COLOURS)]):
        return None
    shown = [own for own in trainings if own.model in models][:MAX_CURVES]
    title = f"Learning curves, {board.title}" + f" ({len(shown)} of {len(trainings)})" * (len(shown) < len(trainings))
    datasets = list(dict.fromkeys(own.dataset for own in shown))
    figure, panels = _panels(title, datasets, "Training episodes", "Validation F1")
    is_crowded = len(shown) > 12
    for own in shown:
        if axes := panels.get(own.dataset):
            points, look = own.history.validations, _look(models.index(own.model))
            best, width = [points.index(own.history.best)], 0.7 if is_crowded else 1.2
            axes.plot([one.episode for one in points], [one.f1 for one in points], markevery=best, lw=width, **look)
            if not is_crowded:
                end = (points[-1].episode, points[-1].f1)
                axes.annotate(printable(own.languages), end, (-4, 3), textcoords="offset points", ha="right", size=7)
    for axes in panels.values():
        axes.set(xlim=(0, None), ylim=(0, min(1.02, max(0.1, 1.08 * max(own.history.best.f1 for own in shown)))))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    _legend(figure, [Line2D([], [], **_look(at)) for at in range(len(models))], models, beside=len(panels) == 1)
    return figure


def cost_figure(board: Board) -> Figure | None:
    f1 = dict(zip(board.ranking.systems, board.ranking.estimates, strict=True))
    times = {system: seconds(board, system) for system in [*board.featured, *board.ranking.systems[:MAX_POINTS]]}
    if not (featured := [system for system in board.featured if times[system]]):
        return None
    figure, panels = _panels(f"F1 against compute time, {board.title}", [""], "Seconds an episode", "Macro F1")
    axes, handles, names = panels[""], [], list(map(str, featured))
    for system in featured:
        own, look = f1[system], _look(board.featured.index(system))
        handles += axes.plot(times[system], own.mean, linestyle="", markersize=6, zorder=3, **look)
        axes.vlines(times[system], own.low or 0, own.high or 0, color=look["color"], linewidth=0.9)
    if others := [(time, f1[system].mean) for system, time in times.items() if time and system not in featured]:
        handles += axes.plot(*zip(*others, strict=True), "o", color="#BBBBBB", fillstyle="none")
        names.append("others")
    fastest, slowest = min(filter(None, times.values())), max(times.values())
    axes.set(xscale="log", xlim=(fastest / 2, slowest * 2))
    _frame_scores(axes)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if slowest < 300 * fastest else (1,)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    _legend(figure, handles, names, beside=True)
    return figure


FIGURES: dict[str, Callable[[Board], Figure | None]] = {
    "shots": shots_figure,
    "languages": lambda board: _heat_figure(heat_table(board)),
    "types": lambda board: _heat_figure(types_table(board).first(MAX_TYPES)),
    "errors": errors_figure,
    "learning": learning_figure,
    "cost": cost_figure,
}
"""Each needs a ranked system, and gives None where there is nothing to draw."""
