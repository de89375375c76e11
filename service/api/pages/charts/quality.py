"""Charts of how well a model predicts."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from service.api.pages.charts.canvas import BLUE, FAINT, GREEN, INK, ORANGE, Canvas, label
from service.api.pages.report import MOST_CLASSES_IN_MATRIX, Report, member_noun
from service.api.pages.spelling import SCORES, number, percent, score
from service.model.reports import Label

ROC_STYLES = {"Out of bag": (GREEN, "-"), "Holdout": (ORANGE, "--"), "Training": (BLUE, ":")}
SHADES = LinearSegmentedColormap.from_list("shades", ["#f5f7f3", "#8fc6ae", "#0f5a45"])
MOST_MISTAKES = 12
# Without the mark, two right-to-left names would swap places around it.
ARROW = " \N{LEFT-TO-RIGHT MARK}→ "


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
    canvas.name_axes("False alarms (false positive rate)", "Found (true positive rate)")


def reliability(canvas: Canvas, report: Report) -> None:
    assert report.details.reliability
    bins = report.details.reliability.bins
    predicted, observed = [each.predicted for each in bins], [each.observed for each in bins]
    rows = np.array([each.n_rows for each in bins], float)
    canvas.axes.plot(predicted, observed, color=GREEN, linewidth=1.5)
    areas = 16 + 190 * rows / rows.max(initial=1)
    canvas.axes.scatter(
        predicted, observed, areas, color=GREEN, edgecolor="white", zorder=3, clip_on=False
    )
    _unit_square(canvas)
    canvas.name_axes("Predicted probability", "How often it came true")


def _unit_square(canvas: Canvas) -> None:
    canvas.axes.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1, zorder=1)
    canvas.axes.set(xlim=(0, 1), ylim=(0, 1))
    canvas.show_percent("xy")


def confusion_matrix(canvas: Canvas, report: Report) -> None:
    assert report.unseen and report.summary.classes
    classes = report.summary.classes
    counts = np.array(report.unseen.scores.confusion_matrix, float)
    counts = counts.reshape(len(classes), len(classes))
    if len(classes) > MOST_CLASSES_IN_MATRIX:
        _commonest_mistakes(canvas, counts, classes)
    else:
        _matrix(canvas, counts, classes)


def _matrix(canvas: Canvas, counts: np.ndarray, classes: list[Label]) -> None:
    axes, n_classes = canvas.axes, len(classes)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    has_numbers = n_classes <= canvas.room // 6
    places = np.arange(n_classes)
    # Light enough to read numbers on; with none to read, a root keeps rare mistakes visible.
    shades = 0.65 * shares if has_numbers else np.sqrt(shares)
    gap = 2 if has_numbers else 0.5
    axes.pcolormesh(places, places, shades, cmap=SHADES, vmin=0, vmax=1, ec="white", lw=gap)
    for actual, predicted in np.argwhere(np.full(counts.shape, has_numbers)):
        count, share = counts[actual, predicted], shares[actual, predicted]
        text = number(count, 3)
        if n_classes <= 4:
            text += f"\n{percent(share)}"
        color = INK if count else FAINT
        size = 13 if n_classes <= 4 else 9.5
        axes.text(predicted, actual, text, ha="center", va="center", color=color, size=size)

    names = [label(name, canvas.room // 4) for name in classes]
    size = 11.5 if n_classes <= 12 else 8.5
    axes.set_yticks(places, names, color=INK, size=size)
    axes.set_xticks(places, names, color=INK, size=size)
    is_upright = max(map(len, names)) <= max(0.7 * canvas.room / n_classes, 1)
    if not is_upright:
        axes.set_xticks(places, names, rotation=90, ha="right", va="center", rotation_mode="anchor")
    canvas.set_height(
        max(280 if canvas.is_narrow else 310, 11 * n_classes + 60) + 60 * (not is_upright)
    )
    axes.invert_yaxis()
    axes.grid(False)
    axes.spines["bottom"].set_visible(False)
    canvas.name_axes("Predicted", "Actual")


def _commonest_mistakes(canvas: Canvas, counts: np.ndarray, classes: list[Label]) -> None:
    np.fill_diagonal(counts, 0)
    wrong = np.argwhere(counts)
    wrong = wrong[np.argsort(-counts[tuple(wrong.T)], kind="stable")[:MOST_MISTAKES]]
    if not len(wrong):
        canvas.axes.set_axis_off()
        canvas.axes.text(0.5, 0.5, "No row was given the wrong class.", ha="center")
        return
    room = canvas.room // 4
    pairs = [f"{label(classes[a], room)}{ARROW}{label(classes[p], room)}" for a, p in wrong]
    canvas.axes.barh(range(len(pairs)), counts[tuple(wrong.T)], 0.62, color=ORANGE)
    canvas.list_rows(pairs, share=0.7)
    canvas.name_axes("Rows", "Actual → predicted")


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


def oob_curve(canvas: Canvas, report: Report) -> None:
    sizes, values = zip(*report.oob_curve, strict=True)
    canvas.axes.plot(sizes, values, "o-", color=GREEN, markersize=4)
    canvas.count_members_along(sizes, member_noun(report.summary))
    canvas.axes.set_ylabel(f"{SCORES[report.curve_metric].name}, out of bag")
