"""The code in the docs runs as written against a live service, and shows what they say it does."""

import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.processes import Processes

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("guides")) as processes:
        yield processes.serve()


@pytest.fixture
def run_page(service, monkeypatch):
    """Returns the names that the page's blocks define."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def run(page):
        names = {}
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(block.replace("http://localhost:8000", service.url), names)
        return names

    return run


def test_the_study_guide(run_page):
    found = run_page("study.md")
    metrics = [model["metrics"] for model in found["models"].values()]
    best_tree = max(each["holdout"]["roc_auc"] for each in metrics[:2])
    for each in metrics[2:]:
        assert each["holdout"]["roc_auc"] > best_tree
        assert each["oob"]["roc_auc"] == approx(each["holdout"]["roc_auc"], abs=0.02)
    assert found["forest"]["metrics"]["train"]["roc_auc"] == 1 and metrics[0]["oob"] is None

    assert found["left_out"] == approx(0.368, abs=0.003)
    crossed = found["crossed"]
    assert crossed["cv"]["roc_auc"] == approx(crossed["oob"]["roc_auc"], abs=0.01)
    assert found["best"]["params"]["n_estimators"] == 200

    assert sorted(found["importances"]["permutation"][:5]) == ["x0", "x1", "x2", "x3", "x4"]
    assert found["importances"]["impurity"][-1] == "x4"

    (once, bagged), spread = found["errors"]["polynomial"], found["spreads"]["polynomial"]
    assert bagged == approx(once, rel=0.2) and min(spread[[0, -1]]) > spread[10:-10].max()
    assert found["errors"]["tree"][1] < 0.7 * found["errors"]["tree"][0]

    full, shallow, boosted = found["parts"].values()
    assert full[1] < full[0] / 4 and shallow[0] < full[0] / 4
    assert boosted[2] < 0.9 * shallow[2] and full[2] < 0.9 * shallow[2]

    studies = list(found["studies"].values())
    assert (np.diff([each["correlation"] for each in studies]) > 0).all()
    assert (np.diff([each["bias_squared_plus_noise"] for each in studies]) < 0).all()


def test_the_onnx_example(run_page):
    found = run_page("model-file.md")
    columns = found["inputs"]
    data = [[column[row, 0].item() for column in columns.values()] for row in range(2)]
    request = {"columns": list(columns), "data": [[str(cell) for cell in row] for row in data]}
    served = found["client"].post(f"/models/{found['model_id']}/predict", json=request).json()
    assert found["predictions"].tolist() == served["predictions"]
    assert found["probabilities"] == approx(np.array(served["probabilities"]), abs=1e-5)


def test_the_production_guide(run_page):
    found = run_page("production.md")
    codes, second = found["codes"], found["second"]["id"]
    assert codes(found["odd"]) == ["out_of_range", "newly_missing"]
    (plan,) = found["drifted"]
    assert (plan["column"], plan["unseen_share"]) == ("plan", approx(0.25, abs=0.03))
    assert found["later"]["headline"]["value"] < found["first"]["metrics"]["headline"]["value"]
    assert found["promoted"] and "not_promoted" in codes(found["useless"])
    assert found["verdict"]["model_ids"] == [found["third"]["id"], second]
    assert found["verdict"]["winner"] == found["alias"]["model_id"] == second
    assert [model["name"] for model in found["marches"]] == ["March, in cents: do not use", "March"]
