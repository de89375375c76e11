"""Charts of which classes are taken for which."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_rgba
from matplotlib.ticker import PercentFormatter

from service.api.pages.charts.canvas import FAINT, GREEN, INK, ORANGE, PAPER, Canvas
from service.api.pages.report import MOST_CLASSES_IN_MATRIX, Report
from service.api.pages.shortening import labels
from service.api.pages.spelling import number, percent
from service.model.reports import Label

# One colour at many opacities, which suits either theme.
SHADES = LinearSegmentedColormap.from_list("shades", [to_rgba(GREEN, 0.05), to_rgba(GREEN)])
MOST_MISTAKES = 12
# Without the mark, two right-to-left names would swap places around it.
ARROW = " \N{LEFT-TO-RIGHT MARK}→ "


def matrix(canvas: Canvas, report: Report) -> None:
    counts, classes = _counts(report)
    axes, n_classes = canvas.axes, len(classes)
    if n_classes > MOST_CLASSES_IN_MATRIX:
        return mistakes(canvas, report)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    places = np.arange(n_classes)
    has_counts = n_classes <= canvas.room // 6
    # Faint enough to read counts on; with none to read, a root keeps rare mistakes visible.
    scale = PowerNorm(1, 0, 2) if has_counts else PowerNorm(0.5, 0, 1)
    gap = 2 if has_counts else 0.5
    axes.pcolormesh(places, places, shares, cmap=SHADES, norm=scale, ec=PAPER, lw=gap)
    if has_counts:
        _write_counts(canvas, counts, shares)
    else:
        _add_key(canvas, scale)

    names = labels(classes, canvas.room // 4)
    size = 11.5 if n_classes <= 12 else 8.5
    axes.set_yticks(places, names, color=INK, size=size)
    axes.set_xticks(places, names, color=INK, size=size)
    is_upright = max(map(len, names)) <= max(0.7 * canvas.room / n_classes, 1)
    if not is_upright:
        axes.set_xticks(places, names, rotation=90, ha="right", va="center", rotation_mode="anchor")
    height = max(280 if canvas.is_narrow else 310, 11 * n_classes + 60)
    canvas.set_height(height + 60 * (not is_upright) + 50 * (not has_counts))
    axes.invert_yaxis()
    axes.grid(False)
    axes.spines["bottom"].set_visible(False)
    canvas.name_axes("Predicted", "Actual")


def _write_counts(canvas: Canvas, counts: np.ndarray, shares: np.ndarray) -> None:
    is_roomy = len(counts) <= 4
    for (actual, predicted), count in np.ndenumerate(counts):
        text = number(count, 3) + (
            f"\n{percent(shares.item(actual, predicted))}" if is_roomy else ""
        )
        color, size = INK if count else FAINT, 13 if is_roomy else 9.5
        canvas.axes.text(predicted, actual, text, ha="center", va="center", color=color, size=size)


def _add_key(canvas: Canvas, scale: PowerNorm) -> None:
    key = canvas.figure.colorbar(
        ScalarMappable(scale, SHADES.resampled(20)),
        ax=canvas.axes,
        location="top",
        aspect=35,
        ticks=[0, 0.05, 0.25, 0.5, 1],
        format=PercentFormatter(1, 0),
        label="Share of the actual class",
    )
    key.outline.set_visible(False)


def mistakes(canvas: Canvas, report: Report) -> None:
    counts, classes = _counts(report)
    np.fill_diagonal(counts, 0)
    wrong = np.argwhere(counts)
    wrong = wrong[np.argsort(-counts[tuple(wrong.T)], kind="stable")[:MOST_MISTAKES]]
    if not len(wrong):
        canvas.axes.set_axis_off()
        canvas.axes.text(0.5, 0.5, "No row was given the wrong class.", ha="center")
        return
    names = labels(classes, canvas.room // 4)
    canvas.add_bars(counts[tuple(wrong.T)], number, ORANGE)
    canvas.list_rows([f"{names[actual]}{ARROW}{names[given]}" for actual, given in wrong], 0.7)
    canvas.name_axes("Rows", "Actual → predicted")


def _counts(report: Report) -> tuple[np.ndarray, list[Label]]:
    assert report.unseen and report.summary.classes
    classes = report.summary.classes
    counts = np.array(report.unseen.scores.confusion_matrix, float)
    return counts.reshape(len(classes), len(classes)), classes
