"""Charts of what a binary model flags at each threshold."""

import numpy as np

from service.api.pages.charts.canvas import BLUE, FAINT, GREEN, INK, ORANGE, PAPER, Canvas
from service.api.pages.charts.quality import positive_name
from service.api.pages.report import THRESHOLDS_PLOT, Report
from service.api.pages.spelling import number, percent


def thresholds(
    canvas: Canvas, report: Report, threshold: float | None, cost_ratio: float | None
) -> None:
    """`cost_ratio` is what a miss costs, in false alarms."""
    axes, shares = canvas.axes, _each(report, "flagged_share")
    curves = [
        (f"{positive_name(report)} found", _each(report, "recall"), GREEN, "-"),
        ("Flags right", _each(report, "precision"), BLUE, "--"),
    ]
    if cost_ratio:
        costs = _each(report, "false_positives") + cost_ratio * _each(report, "false_negatives")
        curves.append(("Cost, of its highest", costs / costs.max(), ORANGE, "-."))
    entries = [
        (axes.plot(shares, values, style, color=color, clip_on=False)[0], name)
        for name, values, color, style in curves
    ]
    point = report.point_at(report.threshold if threshold is None else threshold)
    axes.axvline(point.flagged_share, color=INK, linewidth=1.2)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    canvas.show_percent("xy")
    at = f"{percent(point.flagged_share)} at a threshold of {number(point.threshold, 3)}"
    canvas.name_axes(f"Rows flagged\n{at}")
    canvas.add_legend(entries)
    canvas.pin_across(*THRESHOLDS_PLOT)


def precision_recall(canvas: Canvas, report: Report) -> None:
    recall, precision = _each(report, "recall"), _each(report, "precision")
    canvas.axes.plot(recall, precision, color=GREEN, clip_on=False)
    # At a threshold of 0 every row is flagged, which is what guessing achieves.
    canvas.axes.axhline(precision[0], color=FAINT, linestyle="--", linewidth=1)
    _mark_own(canvas, report, "recall", "precision")
    canvas.name_axes(f"{positive_name(report)} found (recall)", "Flags that are right (precision)")


def gains(canvas: Canvas, report: Report) -> None:
    shares, recall = (np.append(_each(report, name), 0) for name in ("flagged_share", "recall"))
    canvas.axes.plot(shares, recall, color=GREEN, clip_on=False)
    canvas.axes.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1, zorder=1)
    _mark_own(canvas, report, "flagged_share", "recall")
    canvas.name_axes("Rows flagged, the likeliest first", f"{positive_name(report)} found")


def _mark_own(canvas: Canvas, report: Report, across: str, up: str) -> None:
    point = report.point_at(report.threshold)
    place = np.array([getattr(point, across), getattr(point, up)], float)
    (mark,) = canvas.axes.plot(*place, "o", color=ORANGE, mec=PAPER, ms=9, clip_on=False)
    canvas.add_legend([(mark, f"The model's threshold, {number(report.threshold, 3)}")])
    canvas.axes.set(xlim=(0, 1), ylim=(0, 1))
    canvas.show_percent("xy")


def _each(report: Report, name: str) -> np.ndarray:
    """NaN where it is undefined."""
    return np.array([getattr(point, name) for point in report.thresholds.points], float)
