"""Charts of how well a model predicts."""

import math

import numpy as np

from service.api.pages.charts.canvas import BLUE, FAINT, GREEN, INK, ORANGE, PAPER, SERIES, Canvas
from service.api.pages.report import Report, member_noun
from service.api.pages.shortening import label, labels
from service.api.pages.spelling import SCORES, moment, score

ROC_STYLES = {
    "Out of bag": (GREEN, "-"),
    "Backtest": (SERIES[3], "-."),
    "Holdout": (ORANGE, "--"),
    "Training": (BLUE, ":"),
}


def roc(canvas: Canvas, report: Report) -> None:
    entries: list[tuple[object, str]] = []
    for name, curve in report.roc_curves.items():
        color, style = ROC_STYLES[name]
        (line,) = canvas.axes.plot(curve.fpr, curve.tpr, style, color=color, clip_on=False)
        if not entries:
            canvas.axes.fill_between(curve.fpr, curve.tpr, color=color, alpha=0.07, linewidth=0)
        entries.append((line, f"{name} {score(curve.auc)}"))
    _unit_square(canvas)
    canvas.axes.legend(*zip(*entries, strict=True), loc="lower right")
    found = "Found" if report.positive is None else f"{positive_name(report)} found"
    canvas.name_axes("False alarms (false positive rate)", f"{found} (true positive rate)")


def positive_name(report: Report) -> str:
    return f"“{labels([report.positive, report.negative], 14)[0]}”"


def reliability(canvas: Canvas, report: Report) -> None:
    assert report.details.reliability
    bins = report.details.reliability.bins
    predicted, observed = [each.predicted for each in bins], [each.observed for each in bins]
    rows = np.array([each.n_rows for each in bins], float)
    canvas.axes.plot(predicted, observed, color=GREEN, linewidth=1.5)
    areas = 16 + 190 * rows / rows.max(initial=1)
    canvas.axes.scatter(
        predicted, observed, areas, color=GREEN, edgecolor=PAPER, zorder=3, clip_on=False
    )
    _unit_square(canvas)
    of = "" if report.positive is None else f" of {positive_name(report)}"
    canvas.name_axes(f"Predicted probability{of}", "How often it came true")


def _unit_square(canvas: Canvas) -> None:
    canvas.axes.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1, zorder=1)
    canvas.axes.set(xlim=(0, 1), ylim=(0, 1))
    canvas.show_percent("xy")


def predicted_actual(canvas: Canvas, report: Report) -> None:
    bins, axes = report.details.actual_against_predicted, canvas.axes
    assert bins
    band = axes.fill_between(
        bins.predicted, bins.actual_low, bins.actual_high, color=GREEN, alpha=0.15, linewidth=0
    )
    (mean,) = axes.plot(bins.predicted, bins.actual_mean, "o-", color=GREEN, markersize=4)
    ends = [min(bins.predicted), max(bins.predicted)]
    axes.plot(ends, ends, "--", color=INK, linewidth=1)
    canvas.add_legend([(mean, "Mean"), (band, "80% of rows")])
    canvas.name_axes(f"Predicted {label(report.summary.target, canvas.room - 20)}", "Actual")


def backtest(canvas: Canvas, report: Report) -> None:
    metrics, metric, axes = report.summary.metrics, report.curve_metric, canvas.axes
    assert metrics.backtest
    periods = metrics.backtest.folds
    values = np.array([getattr(period, metric) for period in periods], float)
    entries = [(axes.plot(values, "o-", color=GREEN, markersize=8)[0], "Later period")]
    for name, scores, color in (
        ("Out of bag", metrics.oob, ORANGE),
        ("Guessing", metrics.baseline, FAINT),
    ):
        if (level := getattr(scores, metric, None)) is not None:
            entries.append((axes.axhline(level, color=color, linestyle="--", linewidth=1.4), name))
    ticks = range(0, len(periods), math.ceil(len(periods) / (canvas.room // 12)))
    axes.set_xticks(ticks, [moment(periods[tick].start).replace(" ", "\n") for tick in ticks])
    axes.set_xlim(-0.5, len(periods) - 0.5)
    canvas.name_axes(
        f"The period's first {label(report.summary.time_column, 18)}", SCORES[metric].name
    )
    canvas.add_legend(entries)


def oob_curve(canvas: Canvas, report: Report) -> None:
    sizes, values = zip(*report.oob_curve, strict=True)
    canvas.axes.plot(sizes, values, "o-", color=GREEN, markersize=4)
    canvas.count_members_along(sizes, member_noun(report.summary))
    canvas.axes.set_ylabel(f"{SCORES[report.curve_metric].name}, out of bag")
