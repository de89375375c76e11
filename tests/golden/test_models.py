import json

import numpy as np
import pytest

from service.model.file.archive import load_model
from service.model.file.upgrades import FORMAT_VERSION
from tests.golden.make_models import FOLDER, VARIANTS, answers_of
from tests.model.exercise import exercise
from tests.training.harness import SETTINGS

NAMES = {path.stem for path in FOLDER.glob("*.forest")}
NAMES |= {f"v{FORMAT_VERSION}_{name}" for name in VARIANTS}


@pytest.mark.parametrize("name", sorted(NAMES))
def test_a_stored_model_file_still_gives_its_answers(name):
    path = FOLDER / f"{name}.forest"
    model = load_model(path.read_bytes(), SETTINGS)
    rows, expected = json.loads(path.with_suffix(".json").read_text()).values()
    answers = answers_of(model, rows)
    assert answers.keys() == expected.keys()
    for key, values in expected.items():
        assert np.ravel(answers[key]).tolist() == pytest.approx(np.ravel(values).tolist(), abs=1e-9)
    exercise(model, model.encoder.encode_rows(rows).matrix)


def test_a_model_of_format_1_keeps_the_meaning_of_its_reports():
    model = load_model((FOLDER / "v1_two_classes.forest").read_bytes(), SETTINGS)
    summary, importances = model.summary, model.details.permutation.importances
    assert (summary.positive_class, summary.threshold) == (summary.classes[1], 0.5)
    assert (summary.calibrated, summary.params.calibration) == (False, "none")
    assert summary.metrics.headline.source == "oob"
    assert sum(each.share for each in importances) == pytest.approx(1)
