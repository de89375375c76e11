"""Takes what an earlier release stored to today's shapes, one version at a time.

A model's summary and details are stored twice: in its file, whose header has the version, and in
its database row, where each carries it under `format_version`.
"""

from typing import Any

import numpy as np
from pydantic import BaseModel

from service.model.reports import IMPURITY_CAVEAT, Details, shares_of

FORMAT_VERSION = 2
Json = dict[str, Any]


def to_row(report: BaseModel) -> Json:
    return report.model_dump(mode="json") | {"format_version": FORMAT_VERSION}


def summary_from_row(stored: Json) -> Json:
    return upgraded_summary(stored, stored.get("format_version", 1))


def details_from_row(stored: Json) -> Details:
    return Details.model_validate(upgraded_details(stored, stored.get("format_version", 1)))


def upgraded_summary(summary: Json, version: int) -> Json:
    if version < 2:
        summary = summary | {"params": summary["params"] | {"calibration": "none"}}
        if len(summary["classes"] or ()) == 2:
            summary |= {"positive_class": summary["classes"][1], "threshold": 0.5}
    return summary


def upgraded_details(details: Json, version: int) -> Json:
    if version < 2:
        details = details | {
            name: with_shares(details[name]) for name in ("permutation", "impurity")
        }
    return details


def with_shares(found: Json) -> Json:
    rows = found["importances"]
    shares = shares_of(np.array([row["importance"] for row in rows], float))
    caveats = [vars(IMPURITY_CAVEAT)] * (found["method"] == "impurity")
    return found | {
        "importances": [row | {"share": share} for row, share in zip(rows, shares, strict=True)],
        "warnings": found["warnings"] + caveats,
    }


def upgrade_file(manifest: Json, arrays: dict[str, np.ndarray], version: int) -> None:
    """In place. The file is untrusted, so this may raise what a wrong shape would."""
    manifest["summary"] = upgraded_summary(manifest["summary"], version)
    manifest["details"] = upgraded_details(manifest["details"], version)
    if version < 2:
        manifest["columns"] = manifest.pop("features")
        n_columns, classes = len(manifest["columns"]["columns"]), manifest["target"]["classes"]
        arrays["features.columns"] = np.arange(n_columns, dtype=np.int32)
        arrays["features.transforms"] = np.zeros(n_columns, np.int32)
        arrays["quantiles"] = arrays.pop("landmarks")
        manifest["output"] = {"n_classes": len(classes or ())}
        if classes is None and "linear.coefficients" not in arrays:
            values = arrays["forest.values"]
            manifest["output"]["limits"] = [float(values.min()), float(values.max())]
        if intervals := manifest["intervals"]:
            intervals |= {"padding": intervals.pop("floor"), "never_negative": False}
