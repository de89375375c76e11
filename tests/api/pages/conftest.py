import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.calls import ok, parquet, train, upload
from tests.api.pages.reading import JAPANESE, LONG, MATHS, SCRIPT
from tests.api.pages.tables import messages, sales

FEW = {"n_estimators": 12}


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed: it was not found on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a tab on a service. The test fails if a page errs, or loads from anywhere else."""
    contexts, faults = [], []

    def open_tab(service, **options):
        contexts.append(browser.new_context(base_url=service.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda sent: service.url in sent.url or faults.append(sent.url))
        page.on("response", lambda answer: answer.status >= 500 and faults.append(answer.url))
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="session")
def odd_dataset(client):
    """Awkward names, and a column of each kind."""
    random, n_rows = np.random.default_rng(0), 1_000
    code = np.arange(n_rows) % 200
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in code + random.integers(0, 9, n_rows)]
    frame = pl.DataFrame(
        {
            SCRIPT: code + random.normal(0, 1, n_rows),
            MATHS: random.choice(["$a$", "_b", "<i>", "bell\a"], n_rows),
            JAPANESE: [f"東京都{each // 5}区" for each in code],
            LONG: random.choice([-1e308, 0, 1e308], n_rows),
            "day": [date(9999, 12, 31)] * 100 + days[100:],
            "empty": pl.Series([None] * n_rows, dtype=pl.Float64),
            "two": code + random.normal(0, 30, n_rows) > 100,
            "three": [("_low", "$mid$", "<high>")[each // 67] for each in code],
            "many": [f"class {each}" for each in code],
            "amount": code * 1e4 + random.normal(0, 1e5, n_rows),
        }
    )
    return upload(client, parquet(frame), name="<b>odd</b>.parquet")


@pytest.fixture(scope="session")
def models(client, odd_dataset):
    """A model of each kind that has a report of its own shape."""

    def of(target, *left_out, params=FEW, **fields):
        exclude = sorted({"two", "three", "many", "amount", *left_out} - {target})
        fields |= {"exclude": exclude, "params": params, "validation": "oob"}
        return train(client, odd_dataset, target, **fields)

    grid = {"n_estimators": [6, 12], "max_features": [1, "all"]}
    other_grid = {"max_depth": [None, 2], "min_samples_leaf": [1, 5, 9], "max_samples": [0.5, 1.0]}
    no_oob = FEW | {"bootstrap": False}
    found = {
        "two classes": of("two", holdout_fraction=0.2, cv_folds=2, variance_repeats=2, grid=grid),
        "three classes": of("three", grid={"criterion": ["gini"]}),
        "200 classes": of("many"),
        "regression": of("amount", grid=other_grid),
        "no OOB": of("two", params=no_oob),
        "holdout alone": of("two", params=no_oob, holdout_fraction=0.2),
        "blend": of("three", params=None, preset="best"),
        "boosted": of("amount", params={"n_estimators": 3, "learners": ["boosted"]}),
        "linear": of("amount", LONG, params=FEW | {"learners": ["linear"]}),
        "mixed": of("three", LONG, params={"n_estimators": 4, "learners": ["tree", "linear"]}),
    }
    found["dated"] = train(client, upload(client, sales().write_csv()), "sales", params=FEW)
    found["text"] = train(client, upload(client, messages().write_csv()), "label")
    wide = pl.DataFrame(np.random.default_rng(0).integers(0, 2, (30, 10_001)))
    found["wide"] = train(client, upload(client, parquet(wide)), "column_0", params=FEW)
    file = client.get(f"/v1/models/{found['two classes']['id']}/export").content
    found["imported"] = ok(client.post("/v1/models/import", content=file), 201)
    return found
