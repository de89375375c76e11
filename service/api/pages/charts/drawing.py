"""A chart's name to its SVG."""

import threading
from collections.abc import Callable
from typing import Any

from service.api.pages.charts import columns, confusion, decisions, quality, studies
from service.api.pages.charts.canvas import Canvas
from service.api.pages.report import ChartName, Theme, Width

PAINTERS: dict[ChartName, tuple[str, Callable[..., None]]] = {
    "roc": ("ROC curve", quality.roc),
    "confusion-matrix": ("Confusion matrix", confusion.matrix),
    "mistakes": ("Commonest mistakes", confusion.mistakes),
    "predicted-actual": ("Predicted against actual", quality.predicted_actual),
    "reliability": ("Reliability", quality.reliability),
    "precision-recall": ("Precision and recall", decisions.precision_recall),
    "gains": ("Gains", decisions.gains),
    "thresholds": ("Recall and precision by threshold", decisions.thresholds),
    "backtest": ("The backtest's score by period", quality.backtest),
    "oob-curve": ("Out-of-bag score by number of members", quality.oob_curve),
    "importances": ("Importances", columns.importances),
    "sweep": ("The scores of the grid", studies.sweep),
    "variance": ("Variance by number of members", studies.variance),
    "partial-dependence": ("Partial dependence", columns.partial_dependence),
    "members": ("The members around the bagged curve", columns.members),
}

# Matplotlib's figures share caches of fonts and text sizes.
_one_at_a_time = threading.Lock()


def draw(name: ChartName, width: Width, theme: Theme, *subject: Any) -> bytes:
    """Blocks. `subject` is what the chart's painter takes after the canvas."""
    title, paint = PAINTERS[name]
    with _one_at_a_time:
        canvas = Canvas(width)
        paint(canvas, *subject)
        return canvas.to_svg(title, theme)
