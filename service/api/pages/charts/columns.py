"""Charts of what a model makes of its columns."""

import math
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from service.api.pages.charts.canvas import (
    FAINT,
    GREEN,
    INK,
    MARKERS,
    ORANGE,
    PAPER,
    SERIES,
    Canvas,
)
from service.api.pages.report import CurveAxis, member_noun
from service.api.pages.shortening import label, labels
from service.api.pages.spelling import number, percent
from service.model.calendar import CYCLES
from service.model.curves import MemberCurves, PartialDependence
from service.model.reports import Importances, Label, Summary

MOST_ROWS, MOST_CLASSES = 15, 5


def importances(canvas: Canvas, found: Importances) -> None:
    shown = found.importances[:MOST_ROWS]
    values = [each.share for each in shown]
    whole = sum(max(each.importance or 0, 0) for each in found.importances)
    errors = [(each.std_error or 0) / whole if whole else 0 for each in shown]
    colors = [GREEN if value > 0 else FAINT for value in values]
    canvas.axes.barh(range(len(shown)), values, 0.62, color=colors, alpha=0.85)
    if any(errors):
        canvas.axes.errorbar(
            values, range(len(shown)), xerr=errors, fmt="none", ecolor=INK, lw=1.1, capsize=2.5
        )
    canvas.axes.axvline(0, color=FAINT, linewidth=0.8)
    canvas.list_rows([each.feature for each in shown])
    canvas.show_percent("x")
    name = "Share of the gain" if found.method == "impurity" else "Share of the rise in error"
    rest = len(found.importances) > len(shown)
    canvas.name_axes(f"{name}\ntop {len(shown)} of {len(found.importances):,}" if rest else name)


def partial_dependence(
    canvas: Canvas, summary: Summary, span: CurveAxis, found: PartialDependence
) -> None:
    classes, values = summary.classes or [], np.array(found.values)
    outputs = [0 if summary.positive_class is None else classes.index(summary.positive_class)]
    if len(classes) > 2:
        outputs = sorted(np.argsort(-np.ptp(values, axis=0), kind="stable")[:MOST_CLASSES])
    rows = _extreme_rows(values[:, outputs].max(axis=1)) if span.is_list else None
    lines = []
    line: Any
    for output, color, marker in zip(outputs, SERIES, MARKERS, strict=False):
        if rows is None:
            (line,) = canvas.axes.plot(
                span.places, values[:, output], color=color, marker=marker, ms=3.5
            )
        elif len(outputs) == 1:
            line = canvas.add_bars(values[rows, output], percent if classes else number)
        else:
            (line,) = canvas.axes.plot(
                values[rows, output], range(len(rows)), marker, color=color, ms=8
            )
        lines.append(line)
    outcome = "Probability" if len(classes) > 2 else _outcome(summary, summary.positive_class)
    _frame(canvas, summary, span, found.grid, rows, outcome)
    if len(classes) > 2:
        is_cut = len(outputs) < len(classes)
        title = f"The {len(outputs)} of {len(classes):,} classes that move most"
        names = labels((classes[output] for output in outputs), 16)
        canvas.add_legend(list(zip(lines, names, strict=True)), title if is_cut else None)


def members(canvas: Canvas, summary: Summary, span: CurveAxis, found: MemberCurves) -> None:
    axes, curves, bagged = canvas.axes, np.array(found.members), np.array(found.bagged)
    rows = _extreme_rows(bagged) if span.is_list else None
    alpha = float(np.clip(1.5 / np.sqrt(len(curves)), 0.15, 0.6))
    if rows is None:
        lines = [np.column_stack([span.places, curve]) for curve in curves]
        axes.add_collection(LineCollection(lines, color=GREEN, alpha=alpha, linewidth=0.9))
        (each,) = axes.plot([], [], color=GREEN, alpha=0.5, linewidth=0.9)
        (together,) = axes.plot(span.places, bagged, color=ORANGE, linewidth=3, marker="o", ms=3)
    else:
        heights = np.arange(len(rows)) + np.linspace(-0.25, 0.25, len(curves))[:, None]
        axes.plot(curves[:, rows].ravel(), heights.ravel(), "o", color=GREEN, alpha=alpha, ms=3.5)
        (each,) = axes.plot([], [], "o", color=GREEN, alpha=0.5, ms=3.5)
        (together,) = axes.plot(bagged[rows], range(len(rows)), "D", color=ORANGE, mec=PAPER, ms=9)
    _frame(canvas, summary, span, found.grid, rows, _outcome(summary, found.label))
    canvas.add_legend([(together, "Together"), (each, f"One {member_noun(summary)}")])


def _outcome(summary: Summary, shown_class: Label | None) -> str:
    if summary.classes and shown_class is not None:
        name = labels(summary.classes, 16)[summary.classes.index(shown_class)]
        return f"Probability that\n{label(summary.target, 12)} is {name}"
    return f"Predicted {label(summary.target, 19)}"


def _extreme_rows(values: np.ndarray) -> np.ndarray:
    """From the highest to the lowest; of too many, both ends."""
    order = np.argsort(-values, kind="stable")
    half = MOST_ROWS // 2
    return order if len(order) <= MOST_ROWS else np.r_[order[:half], order[-half:]]


def _frame(
    canvas: Canvas,
    summary: Summary,
    span: CurveAxis,
    grid: list[Label],
    rows: np.ndarray | None,
    outcome: str,
) -> None:
    """Levels are listed downward; numbers and dates run across."""
    if rows is not None:
        canvas.list_rows([grid[row] for row in rows], share=0.4)
        canvas.set_height(max(canvas.figure.get_figheight() * 72, 220))
        canvas.axes.grid(not canvas.axes.patches, axis="y")
        cut = f"\nextremes of {len(grid):,} levels" if len(rows) < len(grid) else ""
        canvas.name_axes(outcome + cut, label(span.column.name, 22))
    else:
        part = f", {span.part.replace('_', ' ')}" if span.part else ""
        canvas.name_axes(label(span.column.name, canvas.room - 10 - len(part)) + part, outcome)
        if span.part in CYCLES:
            ticks = range(0, len(grid), math.ceil(len(grid) / (canvas.room // 6)))
            texts = [str(grid[tick])[: 3 if span.part == "weekday" else None] for tick in ticks]
            canvas.axes.set_xticks(span.places[ticks], texts)
        elif span.column.kind == "datetime":
            _mark_times(canvas, span)
        elif span.column.integral:
            canvas.axes.locator_params(axis="x", integer=True)
    along = "y" if rows is None else "x"
    _keep_in_proportion(canvas, summary, along)
    if summary.classes:
        canvas.show_percent(along)


def _keep_in_proportion(canvas: Canvas, summary: Summary, along: str) -> None:
    """The axis spans at least the target's standard deviation, so a small effect looks small."""
    guessing = summary.metrics.baseline
    n_classes = len(summary.classes or ())
    # The Brier score of guessing is the variance of a class; in multiclass, summed over them.
    least = guessing.rmse or ((guessing.brier or 0) / (n_classes if n_classes > 2 else 1)) ** 0.5
    low, high = getattr(canvas.axes, f"get_{along}lim")()
    if high - low >= least:
        return
    # Bars go on starting from 0, and probabilities stay between 0 and 1.
    start = -least if high == 0 else (low + high - least) / 2
    start = 0 if low == 0 or start < 0 < low else start
    start = float(np.clip(start, 0, 1 - least)) if summary.classes else start
    canvas.axes.set(**{f"{along}lim": (min(start, low), max(start + least, high))})


def _mark_times(canvas: Canvas, span: CurveAxis) -> None:
    """Not by Matplotlib's date axis, which fails on a far date such as 9999-12-31."""
    first, last = span.places[0], span.places[-1]
    is_brief = span.column.time_kind == "timestamp" and last - first < 5 * 86_400
    ticks = np.unique(np.linspace(first, last, 3 if canvas.is_narrow else 4).round())
    texts = [str(span.column.label(tick)) for tick in ticks]
    texts = [text.replace("T", "\n") if is_brief else text.partition("T")[0] for text in texts]
    canvas.axes.set_xticks(ticks, texts)
