import subprocess
import sys

import pytest

from service.api.pages.report import verdict
from service.api.pages.spelling import cell, number, percent, score
from service.model.reports import Headline


def test_numbers_keep_their_whole_part_and_their_small_digits():
    values = [0, 3.0, 0.012345, 1234567.8, -2.5e-7, 1e100]
    assert list(map(number, values)) == ["0", "3", "0.01235", "1,234,568", "-2.5e-07", "1e+100"]
    assert [cell(2024), cell(True), cell(0.1 + 0.2)] == ["2024", "true", "0.3"]


def test_only_a_perfect_score_reads_as_perfect():
    assert [score(0.9999), score(1.0), score(-0.0001)] == ["0.999", "1.000", "0.000"]
    shares = [0, 0.00001, 0.5, 0.8684, 0.99999, 1]
    assert list(map(percent, shares)) == ["0%", "<0.1%", "50%", "86.8%", ">99.9%", "100%"]


@pytest.mark.parametrize(
    ("value", "std_error", "words"),
    [(0.6, 0.01, "Better"), (0.6, 0.06, "Not clearly"), (0.4, 0.01, "Worse"), (1, None, "Too few")],
)
def test_the_verdict_allows_for_the_standard_error(value, std_error, words):
    headline = Headline(metric="roc_auc", value=value, std_error=std_error, baseline=0.5)
    assert verdict(headline).startswith(words)


def test_the_service_starts_without_matplotlib():
    check = "import sys, service.api.app; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
