"""Charts of the grid and the variance study."""

import math

from service.api.pages.charts.canvas import (
    FAINT,
    GREEN,
    INK,
    MARKERS,
    ORANGE,
    SERIES,
    Canvas,
)
from service.api.pages.fields import LABELS
from service.api.pages.report import Report, member_noun
from service.api.pages.shortening import label, labels
from service.api.pages.spelling import SCORES, SOURCES, setting
from service.model.reports import Sweep, Trial


def sweep(canvas: Canvas, report: Report) -> None:
    """One param along the axis, a line for each value of another, the rest as in the best trial."""
    grid = report.details.sweep
    assert grid
    best = grid.trials[grid.best]
    along, apart, held = _roles(grid)
    steps = _values(grid, along)
    lines: dict[str, dict[int, float]] = {}
    for trial in grid.trials:
        value = getattr(getattr(trial, grid.source), grid.metric, None)
        if value is not None and all(trial.params[name] == best.params[name] for name in held):
            lines.setdefault(_value(trial, apart), {})[steps.index(_value(trial, along))] = value

    ranked = dict.fromkeys(_value(trial, apart) for trial in report.ranked_trials)
    leading = [name for name in ranked if name in lines]
    shown = [name for name in _values(grid, apart) if name in leading[: len(SERIES)]]
    entries = []
    for name, color, marker in zip(shown, SERIES, MARKERS, strict=False):
        places, values = zip(*sorted(lines[name].items()), strict=True)
        (line,) = canvas.axes.plot(places, values, color=color, marker=marker, linewidth=1.8)
        entries.append((line, label(name, 16)))
    if (best_value := getattr(getattr(best, grid.source), grid.metric, None)) is not None:
        place = steps.index(_value(best, along))
        canvas.axes.plot(place, best_value, "o", ms=15, mfc="none", mec=INK, mew=1.5, clip_on=False)
    if apart and entries:
        cut = f" (best {len(shown)} of {len(lines)})" if len(shown) < len(lines) else ""
        canvas.add_legend(entries, label(LABELS.get(apart, apart), 30) + cut)

    ticks = range(0, len(steps), math.ceil(len(steps) / (canvas.room // 7)))
    room = max(int(0.8 * canvas.room / len(ticks)), 5)
    canvas.axes.set_xticks(ticks, labels((steps[tick] for tick in ticks), room))
    canvas.axes.margins(0.08)
    fixed = ", ".join(f"{LABELS.get(name, name).lower()} {_value(best, name)}" for name in held)
    at_best = f"\nat {label(fixed, canvas.room - 10)}" if held else ""
    canvas.name_axes(
        label(LABELS.get(along, along), 30) + at_best,
        f"{SCORES[grid.metric].name}, {SOURCES[grid.source].lower()}",
    )


def _roles(grid: Sweep) -> tuple[str, str | None, list[str]]:
    names = list(grid.trials[grid.best].params)
    varied = [name for name in names if len(_values(grid, name)) > 1] or names[:1]
    varied.sort(key=lambda name: (name != "n_estimators", -len(_values(grid, name))))
    apart = None
    if len(varied) > 1:
        apart = next((name for name in varied if name.startswith("max_features")), varied[1])
        varied.remove(apart)
    return varied[0], apart, varied[1:]


def _value(trial: Trial, name: str | None) -> str:
    return "" if name is None else setting(trial.params[name])


def _values(grid: Sweep, name: str | None) -> list[str]:
    """Numbers in order, then the others as they were listed."""

    def order(trial: Trial) -> float:
        value = trial.params.get(name or "")
        return value if isinstance(value, int | float) else math.inf

    return list(dict.fromkeys(_value(trial, name) for trial in sorted(grid.trials, key=order)))


def variance(canvas: Canvas, report: Report) -> None:
    study, axes = report.details.variance, canvas.axes
    assert study
    sizes = [point.n_estimators for point in study.curve]
    (curve,) = axes.plot(sizes, [point.variance for point in study.curve], color=GREEN)
    floor = axes.axhline(
        (study.correlation or 0) * study.tree_variance, color=FAINT, ls="--", lw=1.2
    )
    n_members = report.summary.params.n_estimators
    (this,) = axes.plot(n_members, study.forest_variance, "o", color=ORANGE, ms=8, clip_on=False)
    canvas.count_members_along(sizes, member_noun(report.summary))
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Variance of the prediction")
    canvas.add_legend([(curve, "Ensemble"), (this, "This model"), (floor, "Floor")])
