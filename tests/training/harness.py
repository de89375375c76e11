"""Takes a job through check, train, save and load, as the service does."""

import io
from functools import cached_property

import numpy as np
import polars as pl
import pytest

from service.errors import InvalidInput
from service.model.file.archive import load_model
from service.settings import Settings
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table
from service.tabular.table import StoredTable
from service.training.job import train
from service.training.planning import check_job
from service.training.production.evaluation import Entrant, evaluate
from service.training.request import JobRequest, Params

SETTINGS = Settings(threads=1)


def stored(table, **options):
    """A dataset from a frame, a dict of columns, or the text of a CSV file."""
    if isinstance(table, StoredTable):
        return table
    if isinstance(table, str):
        data = table.encode()
    else:
        file = io.BytesIO()
        pl.DataFrame(table).write_parquet(file)
        data = file.getvalue()
    return StoredTable(read_table(data, ReadOptions(**options), SETTINGS).to_parquet())


def repeated(lines, times=20):
    """CSV text from lines parted by ` / `, with its data rows repeated."""
    header, *rows = lines.split(" / ")
    return "\n".join([header, *rows * times])


def job_for(table, holdout, fields):
    """Params and the job's own fields may be mixed. The target is `y` unless they say otherwise."""
    params = {name: value for name, value in fields.items() if name in Params.model_fields}
    job = {name: value for name, value in fields.items() if name not in params}
    if holdout is not None:
        holdout, job = stored(holdout), {"holdout_dataset_id": "holdout"} | job
    request = {"dataset_id": "training", "target": "y", "params": params} | job
    return JobRequest.model_validate(request), stored(table), holdout


class Outcome:
    def __init__(self, trained):
        self.trained, self.summary, self.details = trained, trained.summary, trained.details
        self.model = load_model(trained.archive, SETTINGS)
        self.metrics, self.params = self.summary.metrics, self.summary.params
        self.warnings = {notice.code: notice.message for notice in self.summary.warnings}

    @cached_property
    def oob(self):
        return pl.read_parquet(self.trained.oob_predictions)

    def matrix(self, rows):
        """From a list of rows, or anything that `stored` takes."""
        if isinstance(rows, list):
            return self.model.encoder.encode_rows(rows).matrix
        return self.model.encoder.encode_table(stored(rows).select()).matrix

    def outputs(self, rows):
        return self.model.predict(self.matrix(rows))

    def labels(self, rows):
        return self.model.labels(self.outputs(rows))

    def members(self, rows):
        return np.array(self.model.member_predictions(self.matrix(rows)))

    def intervals(self, rows, level):
        matrix = self.matrix(rows)
        return self.model.intervals(matrix, self.model.predict(matrix), level)

    def entrant(self, id):
        return Entrant(id, self.model, self.trained.row_keys)

    def evaluate(self, table, settings=SETTINGS):
        return evaluate(self.entrant("model"), stored(table), settings)


def fit(table, holdout=None, settings=SETTINGS, progress=lambda share: None, **fields):
    job = job_for(table, holdout, fields)
    check_job(*job, settings)
    return Outcome(train(*job, settings, progress))


def refusal(table, holdout=None, settings=SETTINGS, **fields):
    """The error with which the job is refused before any training."""
    job = job_for(table, holdout, fields)
    with pytest.raises(InvalidInput) as raised:
        check_job(*job, settings)
    return raised.value


def signal_table(n_rows, n_classes=2, seed=0, noise=0.5):
    """`y` depends on x0 to x2, and not on x3 or x4. With no classes it is a number."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(5, n_rows))
    y = x[0] + np.sin(2 * x[1]) + x[0] * x[2] / 2 + noise * random.normal(size=n_rows)
    if n_classes:
        borders = np.linspace(-2, 2, n_classes + 1)[1:-1]
        y = np.array([f"class {code}" for code in np.searchsorted(borders, y)])
    return pl.DataFrame({f"x{index}": column for index, column in enumerate(x)} | {"y": y})


def mixed_table(n_rows, n_classes=2, seed=0):
    """Every kind of column, each with gaps, and each bearing on `y`."""
    random = np.random.default_rng(seed)
    amount, level = random.normal(size=n_rows), random.integers(0, 6, n_rows)
    flag, side = random.random((2, n_rows)) < 0.5
    day, second = random.integers(0, 400, n_rows), random.integers(0, 90, n_rows)
    y = amount + np.sin(3 * level) + flag - side + day / 300 + second / 90 - 1.2
    y += 0.3 * random.normal(size=n_rows)
    if n_classes:
        y = np.searchsorted(np.linspace(-2, 2, n_classes + 1)[1:-1], y)
        y = np.array([f"class {code}" for code in y])
    columns = {
        "amount": amount,
        "city": np.array(["Oslo", "Rome", "Lima", "Kyiv", "Bern", "Doha"])[level],
        "flag": flag,
        "side": np.where(side, "left", "right"),
        "day": np.datetime64("2023-01-01") + day,
        "moment": np.datetime64("2024-05-01T12:00:00", "us") + second * 1_000_000,
    }
    with_gaps = [
        pl.Series(name, values).scatter(np.flatnonzero(random.random(n_rows) < 0.1), None)
        for name, values in columns.items()
    ]
    return pl.DataFrame([*with_gaps, pl.Series("y", y)])
