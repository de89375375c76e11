"""Dated tables to measure on: real ones, and synthetic series. Each is sorted by `time`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.tables import Problem

REAL_TARGETS = {"bikes": "rentals", "electricity": "demand", "hotel": "price"}
WEEK = np.array([0, -0.2, -0.1, 0.1, 0.5, 1.2, 0.8])


def series(
    n_days: int = 730,
    *,
    per_day: int = 1,
    n_shops: int = 1,
    trend: float = 0,
    shift: float = 0,
    wander: float = 0,
    season: float = 0,
    week: float = 1,
    n_classes: int = 0,
    seed: int = 0,
) -> Problem:
    """Sales that depend on a price, a promotion and the shop. The other arguments say how much
    they also depend on a trend, a level shift, a random walk, the year and the week."""
    random = np.random.default_rng(seed)
    day = np.repeat(np.arange(n_days), per_day * n_shops)
    slot = np.tile(np.repeat(np.arange(per_day), n_shops), n_days)
    shop = np.arange(len(day)) % n_shops
    price, promotion = random.normal(size=len(day)), random.random(len(day)) < 0.2
    y = 1.5 * promotion - price + random.normal(size=n_shops)[shop] * (1 + 0.3 * promotion)
    y += trend * day / n_days + shift * (day > 0.55 * n_days)
    y += wander * np.cumsum(random.normal(size=n_days))[day] / n_days**0.5
    y += season * np.sin(2 * np.pi * day / 365.25)
    y += week * (2 * WEEK[day % 7] + 2 * np.sin(2 * np.pi * slot / per_day))
    y += 0.6 * random.normal(size=len(day))
    columns = {
        "time": np.datetime64("2022-01-03", "ms") + (day * 24 + slot * 24 // per_day) * 3_600_000,
        "shop": [f"shop {code}" for code in shop],
        "price": price,
        "promotion": promotion,
        "noise": random.normal(size=len(day)),
        "y": 20 + y,
    }
    if n_classes:
        borders = np.quantile(y, np.linspace(0.3, 1, n_classes + 1)[1:-1])
        columns["y"] = np.array([f"class {code}" for code in np.searchsorted(borders, y)])
    return Problem(pl.DataFrame(columns), "y", "classification" if n_classes else "regression")


SERIES: dict[str, Callable[..., Problem]] = {
    "trend": partial(series, 1_100, trend=6),
    "level shift": partial(series, 900, n_shops=3, shift=3),
    "shops": partial(series, n_shops=20, wander=2, season=1),
    "hourly": partial(series, 300, per_day=24, wander=2),
    "seasons": partial(series, 1_460, n_shops=4, season=3, trend=1),
    "binary": partial(series, n_shops=12, wander=3, season=1, n_classes=2),
    "multiclass": partial(series, n_shops=12, shift=1.5, season=1, n_classes=3),
}
IRRELEVANT: dict[str, Callable[..., Problem]] = {
    "no effect": partial(series, n_shops=10, week=0),
    "no effect, small": partial(series, 400, week=0),
    "no effect, binary": partial(series, n_shops=10, week=0, n_classes=2),
}


def real_series(data: Path) -> dict[str, Callable[[], Problem]]:
    def load(name: str) -> Problem:
        frame = pl.read_parquet(data / "dated" / f"{name}.parquet")
        return Problem(frame, REAL_TARGETS[name], "regression")

    return {name: partial(load, name) for name in REAL_TARGETS}
