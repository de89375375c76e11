import re
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import numpy as np
import polars as pl
import pytest

from service.api.pages.report import ChartName
from service.model.file import archive
from service.model.file.archive import load_model
from service.settings import Settings
from tests.api.calls import ok, refused, train, upload
from tests.api.pages.reading import JAPANESE, LONG, MATHS, SCRIPT, plot, texts_of, words_of

OF_ANY = {"importances", "members"}
OF_TREES = OF_ANY | {"partial-dependence"}
OF_CLASSES = {"roc", "confusion-matrix", "mistakes", "reliability", "oob-curve"}
OF_NUMBERS = {"predicted-actual", "oob-curve"}
OF_TWO = OF_CLASSES | {"thresholds", "precision-recall", "gains"}
CHARTS = {
    "dated": OF_TREES | OF_NUMBERS | {"backtest"},
    "text": OF_TREES | OF_TWO,
    "two classes": OF_TREES | OF_TWO | {"sweep", "variance"},
    "imported": OF_TREES | OF_TWO | {"sweep", "variance"},
    "three classes": OF_TREES | OF_CLASSES | {"sweep"},
    "200 classes": OF_TREES | OF_CLASSES,
    "wide": OF_TREES | OF_TWO,
    "regression": OF_TREES | OF_NUMBERS | {"sweep"},
    "no OOB": OF_TREES,
    "holdout alone": OF_TREES | {"roc", "confusion-matrix", "mistakes"},
    "blend": OF_TREES | OF_CLASSES,
    "boosted": OF_TREES | OF_NUMBERS,
    "linear": OF_ANY | OF_NUMBERS,
    "mixed": OF_ANY | OF_CLASSES,
}


@pytest.mark.parametrize("kind", CHARTS)
def test_a_chart_is_drawn_and_shown_or_else_refused_and_left_out(client, models, kind):
    model = models[kind]
    for name in get_args(ChartName):
        answer = plot(client, model, name, width="narrow" if kind == "imported" else "wide")
        if name in CHARTS[kind]:
            assert texts_of(answer)
            assert len(answer.content) < 300_000
        else:
            refused(answer, 404 if name in ("sweep", "variance", "backtest") else 422, name)
    report = client.get(f"/models/{model['id']}").text
    needless = {"confusion-matrix" if kind == "200 classes" else "mistakes"}
    needless |= {"oob-curve"} if kind == "blend" else set()
    assert set(re.findall(r"/plots/([\w-]+)\.svg", report)) == CHARTS[kind] - needless


def test_a_released_model_has_its_pages(client, request):
    for file in (request.config.rootpath / "tests/golden/models").glob("v1_*.forest"):
        model = ok(client.post("/v1/models/import", content=file.read_bytes()), 201)
        path = f"/models/{model['id']}"
        assert "guessing" in words_of(client.get(path))
        assert "Predicted" in words_of(client.post(f"{path}/predict"))
        assert "Share of the rise in error" in texts_of(plot(client, model, "importances"))
        ok(client.put(f"/v1/aliases/{file.stem}", json={"model_id": model["id"]}))
        assert "served" in words_of(client.get(f"/aliases/{file.stem}")).lower()


def test_names_appear_as_typed(client, models):
    texts = texts_of(plot(client, models["two classes"], "importances"))
    assert {SCRIPT, MATHS, JAPANESE} <= set(texts)
    (cut,) = (text for text in texts if "…" in text)
    assert LONG.startswith(cut.partition("…")[0]) and cut.endswith("an end")
    classes = {"_low", "$mid$", "<high>"}
    assert classes <= set(texts_of(plot(client, models["three classes"], "confusion-matrix")))
    assert classes <= set(texts_of(plot(client, models["three classes"], "partial-dependence")))


@pytest.mark.parametrize("name", ["partial-dependence", "members"])
@pytest.mark.parametrize(
    ("feature", "marks"),
    [
        (SCRIPT, {SCRIPT, "100"}),
        (MATHS, {MATHS, "$a$", "_b", "<i>", "bell "}),
        (JAPANESE, {JAPANESE, "extremes of 40 levels"}),
        (LONG, {"1e+308"}),
        ("day", {"day", "9999-12-31"}),
    ],
    ids=["numbers", "levels", "many levels", "huge numbers", "dates"],
)
def test_curves_along_each_kind_of_column(client, models, name, feature, marks):
    assert marks <= set(texts_of(plot(client, models["regression"], name, feature=feature)))


def test_charts_hold_the_models_figures(client, models):
    model = models["two classes"]
    metrics = model["metrics"]
    roc = texts_of(plot(client, model, "roc"))
    assert f"Out of bag {metrics['oob']['roc_auc']:.3f}" in roc
    assert f"Holdout {metrics['holdout']['roc_auc']:.3f}" in roc
    assert any(text.startswith("Training") for text in roc)
    counts = [str(count) for row in metrics["oob"]["confusion_matrix"] for count in row]
    assert [
        text for text in texts_of(plot(client, model, "confusion-matrix")) if text.isdigit()
    ] == counts
    assert "top 15 of 10,000" in texts_of(plot(client, models["wide"], "importances"))


def test_many_classes_give_the_commonest_mistakes(client, models):
    model = models["200 classes"]
    texts = texts_of(plot(client, model, "confusion-matrix"))
    pairs = [re.findall(r"class \d+", text) for text in texts if text.startswith("class")]
    matrix, codes = model["metrics"]["oob"]["confusion_matrix"], model["classes"].index
    mistakes = [n for a, row in enumerate(matrix) for p, n in enumerate(row) if a != p]
    assert [matrix[codes(a)][codes(p)] for a, p in pairs] == sorted(mistakes, reverse=True)[:12]


def test_twenty_classes_with_like_names_get_a_key_and_labels_that_differ(client):
    names = [
        f"Complaint about billing, type {code} (sent to the second line)" for code in range(20)
    ]
    frame = pl.DataFrame({"x": range(200), "y": names * 10})
    model = train(client, upload(client, frame.write_csv()), params={"n_estimators": 8})
    texts = texts_of(plot(client, model, "confusion-matrix"))
    assert {"Share of the actual class", *(f"…{code}…" for code in range(20))} <= set(texts)
    report = client.get(f"/models/{model['id']}").text
    assert "confusion-matrix.svg" in report and "mistakes.svg" in report


def test_a_small_effect_is_drawn_small(client):
    random = np.random.default_rng(0)
    large, small = random.random((2, 500))
    frame = pl.DataFrame({"large": large, "small": small, "y": 1_000 + 100 * large + 2 * small})
    model = train(client, upload(client, frame.write_csv()), params={"max_features": "all"})

    def rise(feature):
        """The curve's height on the chart, in points."""
        svg = plot(client, model, "partial-dependence", feature=feature).text
        return np.ptp([float(y) for y in re.findall(r'<use [^>]* y="([\d.]+)"[^>]*#17735a', svg)])

    assert 0 < rise("small") < 0.1 * rise("large")


def test_the_grid_has_a_line_for_each_max_features(client, models):
    texts = texts_of(plot(client, models["two classes"], "sweep"))
    assert texts[:3] == ["6", "12", "Trees"]
    assert texts[-3:] == ["Columns per split", "1", "all"]


def test_a_third_param_is_held_at_its_best_value(client, models):
    sweep = ok(client.get(f"/v1/models/{models['regression']['id']}/sweep"))
    best = sweep["trials"][sweep["best"]]["params"]
    texts = texts_of(plot(client, models["regression"], "sweep"))
    assert texts[:5] == [
        "1",
        "5",
        "9",
        "Fewest rows in a leaf",
        f"at rows per tree {best['max_samples']:g}",
    ]
    assert texts[-3:] == ["Greatest depth", "2", "none"]


def test_refusals_name_the_cause(client, models):
    model = models["two classes"]
    refused(plot(client, model, "pie"), 422, "roc")
    refused(plot(client, model, "members", feature="dai"), 422, "Did you mean 'day'")
    refused(plot(client, model, "members", feature="empty"), 422, "was empty")
    refused(plot(client, models["linear"], "importances", method="impurity"), 422, "trees")
    refused(plot(client, {"id": "absent"}, "roc"), 404)
    ranked = ok(client.get(f"/v1/models/{model['id']}/importances"))["importances"]
    rank = [each["feature"] for each in ranked].index("empty")
    report = client.get(f"/models/{model['id']}", params={"rank": rank})
    assert "'empty' was empty in training" in words_of(report)
    assert "members.svg" not in report.text


def test_an_imported_file_with_figures_missing_is_refused_not_failed(client, models):
    file = client.get(f"/v1/models/{models['two classes']['id']}/export").content
    model = load_model(file, Settings())
    model.details.variance.curve.clear()
    model.details.sweep.trials[0].params.clear()
    altered = archive.save_model(model)
    imported = ok(client.post("/v1/models/import", content=altered), 201)
    for name in ("variance", "sweep"):
        refused(plot(client, imported, name), 422, "do not fit together")
    assert "imported" in words_of(client.get(f"/models/{imported['id']}"))


def test_charts_drawn_at_once_equal_those_drawn_alone(client, models):
    def draw(name):
        return plot(client, models["two classes"], name).raise_for_status().content

    names = ["roc", "sweep", "importances", "members"]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(draw, names * 2)) == list(map(draw, names)) * 2


def test_a_chart_by_alias_is_not_kept_by_browsers(client, models):
    model = models["linear"]
    ok(client.put("/v1/aliases/plotted", json={"model_id": model["id"]}))
    assert plot(client, {"id": "plotted"}, "oob-curve").headers["cache-control"] == "no-store"
    ok(client.delete("/v1/aliases/plotted"), 204)
    assert "max-age" in plot(client, model, "oob-curve").headers["cache-control"]


def test_only_the_plots_are_in_the_openapi_document(client):
    paths = ok(client.get("/openapi.json"))["paths"]
    assert "/v1/models/{id}/plots/{name}.svg" in paths
    assert not {"/", "/datasets", "/models/{id}", "/compare"} & paths.keys()
