"""Dated tables, each trained at three cut-offs and tested on the next tenth of its rows."""

from collections.abc import Iterator
from statistics import geometric_mean, mean

import polars as pl

from benchmarks.live import Client, live_service, parquet
from benchmarks.report import Table, options_parser
from benchmarks.series import IRRELEVANT, SERIES, real_series
from benchmarks.tables import Problem

CUTS, LEVEL = (0.7, 0.8, 0.9), 0.9


def cut_offs(frame: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    times = frame["time"]
    for cut in CUTS:
        start, end = times[int(cut * len(times))], times[int((cut + 0.1) * len(times)) - 1]
        yield frame.filter(times < start), frame.filter((times >= start) & (times <= end))


def error_of(scores: dict) -> float:
    """The RMSE or, for classes, the root of the Brier score."""
    return scores["rmse"] if scores["brier"] is None else scores["brier"] ** 0.5


def lightgbm_error(
    problem: Problem, training: pl.DataFrame, test: pl.DataFrame, threads: int
) -> float:
    """Its defaults, given the time as a number, and its hour, weekday, day and month."""
    import lightgbm

    time = pl.col("time").cast(pl.Datetime).dt
    frame = pl.concat([training, test]).with_columns(
        time=time.epoch("s"),
        hour_=time.hour() + time.minute() / 60,
        weekday_=time.weekday(),
        day_=time.day(),
        month_=time.month(),
        day_of_year_=time.ordinal_day(),
    )
    problem = problem._replace(frame=frame)
    matrix, targets = problem.arrays()
    levels = [i for i, name in enumerate(problem.features) if frame[name].dtype == pl.String]
    regression, n = problem.task == "regression", training.height
    kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
    model = kind(n_jobs=threads, verbose=-1)
    model.fit(matrix[:n], targets[:n], categorical_feature=levels)
    outputs = model.booster_.predict(matrix[n:])
    truth = targets[n:] if outputs.ndim == 1 else targets[n:, None] == model.classes_
    return float(((outputs - truth) ** 2).sum() / test.height) ** 0.5


def measure(
    client: Client, problem: Problem, training: pl.DataFrame, test: pl.DataFrame, options
) -> dict[str, float]:
    def run(change=lambda frame: frame, **fields: object) -> tuple[dict, float, float]:
        """The model, its job's seconds, and its error on the test rows."""
        job = {"dataset_id": client.upload(change(training)), "target": problem.target}
        model, seconds = client.run_job(**job, task=problem.task, **fields)
        body = {"dataset_id": client.upload(change(test))}
        scores = client.post(f"/v1/models/{model['id']}/evaluate", json=body).json()
        return model, seconds, error_of(scores)

    model, seconds, error = run()
    source = model["metrics"]["headline"]["source"]
    # With the time as a plain number, a job has no calendar parts and no backtest.
    as_number = pl.col("time").cast(pl.Datetime).dt.epoch("s")
    *_, plain_error = run(
        lambda frame: frame.with_columns(as_number), params={"calibration": "none"}
    )
    peer_error = lightgbm_error(problem, training, test, options.threads)
    found = {
        "backtest leads": float(source == "backtest"),
        "real / claimed": error / error_of(model["metrics"][source]),
        "/ time as a number": error / plain_error,
        "/ LightGBM": error / peer_error,
        "seconds / with oob": seconds / run(validation="oob")[1],
    }
    if options.best:
        found["best / LightGBM"] = run(preset="best")[2] / peer_error
    if problem.task == "regression":
        file = client.post(
            f"/v1/models/{model['id']}/predict-file",
            content=parquet(test),
            params={"output": "parquet", "interval": LEVEL},
        )
        _, low, high = pl.read_parquet(file.content)
        found["covered"] = ((low <= test[problem.target]) & (test[problem.target] <= high)).mean()
    return found


def averaged(runs: list[dict[str, float]], names: list[str]) -> list[float | None]:
    """Ratios by their geometric mean, and shares by their mean."""
    columns = [(name, [run[name] for run in runs if name in run]) for name in names]
    return [
        (geometric_mean if "/" in name else mean)(values) if values else None
        for name, values in columns
    ]


def main(argv: list[str]) -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--set", action="append", help="a table's name (default: all)")
    parser.add_argument("--no-best", dest="best", action="store_false", help="skip preset best")
    options = parser.parse_args(argv)
    groups = {"time matters": (real_series(options.data) if options.data else {}) | SERIES}
    groups["time is irrelevant"] = IRRELEVANT
    names = ["backtest leads", "real / claimed", "covered", "/ time as a number", "/ LightGBM"]
    names += ["best / LightGBM"] * options.best + ["seconds / with oob"]
    with live_service(FOREST_THREADS=options.threads) as client:
        for title, loaders in groups.items():
            table, everything = Table(title, *names), []
            for name in [name for name in options.set or loaders if name in loaders]:
                problem = loaders[name]()
                runs = [measure(client, problem, *cut, options) for cut in cut_offs(problem.frame)]
                table.row(name, *averaged(runs, names))
                everything += runs
            table.row("all", *averaged(everything, names))
