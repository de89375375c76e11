"""Free text as a feature, beside scikit-learn's TF-IDF with a forest. It needs the real data."""

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from benchmarks.live import Client, live_service
from benchmarks.report import Table, options_parser, seconds_of
from benchmarks.tables import Problem, real_problems

# The target, and the column of text.
SETS = {"sms": ("label", "message"), "food_reviews": ("score", "review")}
SEEDS = range(3)


def ours(client: Client, problem: Problem) -> tuple[float, float, float, list[str]]:
    """OOB and test AUC over a few seeds, the fastest job's seconds, and the columns used."""
    job = {"dataset_id": client.upload(problem.train), "target": problem.target}
    body, runs = {"dataset_id": client.upload(problem.test)}, []
    for seed in SEEDS:
        model, seconds = client.run_job(**job, params={"random_state": seed})
        test = client.post(f"/v1/models/{model['id']}/evaluate", json=body).json()
        runs.append((model["metrics"]["oob"]["roc_auc"], test["roc_auc"], seconds))
    oob, test, _ = np.mean(runs, axis=0)
    return oob, test, min(seconds for *_, seconds in runs), model["features"]


def theirs(problem: Problem, text: str, threads: int) -> tuple[float, float]:
    runs = []
    for seed in SEEDS:
        forest = RandomForestClassifier(n_jobs=threads, random_state=seed)
        peer, training = make_pipeline(TfidfVectorizer(), forest), problem.train
        seconds = seconds_of(lambda: peer.fit(training[text], training[problem.target]))  # noqa: B023
        chances = peer.predict_proba(problem.test[text])[:, 1]
        runs.append((roc_auc_score(problem.test[problem.target], chances), seconds))
    return float(np.mean(runs, axis=0)[0]), min(seconds for _, seconds in runs)


def main(argv: list[str]) -> None:
    options = options_parser(__doc__).parse_args(argv)
    if not options.data:
        print("Skipped: this needs --data.")
        return
    frames = {name: pl.read_parquet(options.data / "text" / f"{name}.parquet") for name in SETS}
    with live_service(FOREST_THREADS=options.threads) as client:
        table = Table(
            "set", "OOB AUC", "test AUC", "the peer's", "job, s", "the peer's fit", "share"
        )
        for name, (target, text) in SETS.items():
            problem = Problem(frames[name].select(text, target), target, "classification")
            *aucs, seconds, _ = ours(client, problem)
            auc, peer_seconds = theirs(problem, text, options.threads)
            aucs = [f"{each:.4f}" for each in (*aucs, auc)]
            table.row(name, *aucs, seconds, peer_seconds, seconds / peer_seconds)

        adult = real_problems(options.data)["adult"]()
        notes = frames["sms"]["message"].sample(adult.frame.height, with_replacement=True, seed=0)
        table = Table("adult", "test AUC", "columns used", "job, s")
        for name, frame in (
            ("as it is", adult.frame),
            ("with useless text", adult.frame.hstack([notes])),
        ):
            _, auc, seconds, columns = ours(client, adult._replace(frame=frame))
            table.row(name, f"{auc:.4f}", len(columns), seconds)
