import pytest

from service.api.pages.report import shown_params
from tests.training.harness import fit, signal_table


@pytest.mark.parametrize(
    ("learners", "expected"),
    [
        (["tree"], {"bootstrap", "criterion", "max_depth"}),
        (["linear"], {"bootstrap", "alpha"}),
        (["boosted"], {"max_depth", "learning_rate"}),
        (["linear", "boosted"], {"bootstrap", "alpha", "max_depth", "learning_rate"}),
    ],
)
def test_a_report_lists_only_the_params_that_its_learners_read(learners, expected):
    shown = shown_params(fit(signal_table(60), learners=learners, n_estimators=2).summary)
    assert (
        shown.keys() & {"bootstrap", "criterion", "max_depth", "alpha", "learning_rate"} == expected
    )
    assert "random_state" in shown


@pytest.mark.parametrize(
    ("n_classes", "expected"),
    [(0, set()), (2, {"class_weight", "stratify", "voting", "calibration"})],
)
def test_only_a_classifiers_report_lists_the_params_of_classes(n_classes, expected):
    shown = shown_params(fit(signal_table(60, n_classes), n_estimators=2).summary)
    assert shown.keys() & {"class_weight", "stratify", "voting", "calibration"} == expected
