import pytest

from service.api.pages.fields import value
from service.api.pages.shortening import labels, width_of
from service.api.pages.typed import number_in, value_of
from service.errors import InvalidInput

LIST = value("list", "List", "", reads="values")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("29,85", 29.85),
        ("29.85", 29.85),
        ("1.889,50", 1889.5),
        ("1,889.50", 1889.5),
        ("1 889,5", 1889.5),
        ("0,125", 0.125),
        ("50.125", 50.125),
        ("\N{MINUS SIGN}3", -3),
        ("1e3", 1000),
        ("1O5", None),
        ("1,2,3", None),
        ("1_000", None),
        ("1e999", None),
        ("5%", None),
    ],
)
def test_a_number_is_read_as_it_is_meant_or_not_at_all(text, number):
    assert number_in("x", text) == number


@pytest.mark.parametrize(("text", "mark"), [("1,500", None), ("1,500", "."), ("1.500", ",")])
def test_a_number_with_two_meanings_is_refused(text, mark):
    with pytest.raises(InvalidInput, match=r"Write 1500 or 1\.5000") as refusal:
        number_in("x", text, mark)
    assert refusal.value.fields == ("x",)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("100, 1500", [100, 1500]),
        ("50,100,200", [50, 100, 200]),
        ("50 100 200", [50, 100, 200]),
        ("1,3;Sqrt none", [1, 3, "sqrt", None]),
    ],
)
def test_a_list_is_split(text, values):
    assert value_of(LIST, text) == values


@pytest.mark.parametrize("text", ["100, 1,500", "1,000", "100,1,500", "100; 1 500", "1,000,000"])
def test_a_list_that_may_hold_thousands_is_refused(text):
    with pytest.raises(InvalidInput, match="one number or two"):
        value_of(LIST, text)


@pytest.mark.parametrize(
    "names",
    [
        [f"Customer complaint: {kind} dispute, sent on" for kind in ("billing", "fee", "build")],
        [f"{'x' * 40}{a}{'y' * 40}{b}{'z' * 40}" for a in "ab" for b in "cd"],
        ["a\tb", "a b", "a\nb"],
        ["long " * 9, "long " * 10],
    ],
)
def test_names_that_differ_get_labels_that_differ(names):
    short = labels(names, 12)
    assert len(set(short)) == len(names) and max(map(width_of, short)) <= 12
