"""In a real browser: from training choices, through the report, to a served model."""

import json
import re
import subprocess

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.api.calls import customers, ok, predict, train, upload
from tests.api.pages.browsing import PHONE, field, follow, id_in, open_training_form, press
from tests.api.pages.reading import plot, texts_of, words_of
from tests.api.pages.tables import payments, sales


def trained(page, client, button="Train"):
    before = page.url
    press(page, button)
    page.wait_for_url(
        lambda url: re.search(r"/models/\w+$", url) and url != before, timeout=120_000
    )
    return ok(client.get(f"/v1/models/{id_in(page)}"))


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


@pytest.fixture(scope="module")
def fraud(client):
    dataset = upload(client, payments().write_csv(), name="payments.csv")
    return dataset, train(client, dataset, "status")


def test_the_positive_class_a_kind_and_a_name_are_chosen(service, client, visit, fraud):
    page = visit(service)
    page.goto(f"/datasets/{fraud[0]['id']}")
    field(page, "Column to predict").select_option(label="risk")
    expect(field(page, "Positive class")).to_be_hidden()
    field(page, "Column to predict").select_option(label="status")
    offered = field(page, "Positive class").get_by_role("option")
    expect(offered).to_have_text(["Automatic: fraud", "fraud", "ok"])
    field(page, "Positive class").select_option("ok")
    field(page, "Kind of risk").select_option(label="Category")
    field(page, "Name").fill("Sound payments")
    field(page, "Model").select_option(label="Most accurate")
    model = trained(page, client)
    assert (model["positive_class"], model["name"]) == ("ok", "Sound payments")
    weights = [f"{100 * part['weight']:.1f}".removesuffix(".0") for part in model["parts"]]
    expect(region(page, "The blend's parts").locator("tbody tr")).to_contain_text(weights)
    follow(page, "Train again")
    expect(field(page, "Kind of risk")).to_have_value("categorical")
    expect(field(page, "Positive class")).to_have_value("ok")
    follow(page, f"Sound payments {model['id'][-6:]}")
    follow(page, "Try it")
    expect(field(page, "risk").get_by_role("option")).to_have_count(5)


def test_a_dated_table_says_that_the_backtest_leads_and_why(service, client, visit):
    page = visit(service)
    page.goto(f"/datasets/{upload(client, sales().write_csv())['id']}")
    expect(field(page, "Time column").locator(":checked")).to_have_text("Automatic: day")
    field(page, "Column to predict").select_option(label="sales")
    model = trained(page, client)
    expect(region(page, "The score")).to_contain_text("backtest leads, because later rows")
    expect(region(page, "The score")).to_contain_text(f"{model['metrics']['oob']['r2']:.3f}")
    periods = region(page, "The backtest's periods").locator("tbody tr")
    folds = model["metrics"]["backtest"]["folds"]
    expect(periods).to_contain_text([fold["start"] for fold in folds])
    expect(page.get_by_role("group", name="Within day")).to_contain_text("weekday")
    expect(page.get_by_alt_text("by the weekday of day")).to_be_visible()
    by_weekday = plot(client, model, "partial-dependence", feature="day", part="weekday")
    assert {"Mon", "Sat"} <= set(texts_of(by_weekday))


def test_a_holdout_that_disagrees_leads_the_report(client, dataset):
    shuffled = upload(client, customers().with_columns(pl.col("spend").shuffle(1)).write_csv())
    model = train(client, dataset, "spend", holdout_dataset_id=shuffled["id"])
    words = words_of(client.get(f"/models/{model['id']}"))
    assert f"R², holdout {model['metrics']['holdout']['r2']:.3f}" in words
    assert "The holdout leads" in words and "Better than guessing" not in words


def test_a_model_that_flags_nobody_gets_a_threshold(service, client, visit, fraud):
    page, (_, model) = visit(service), fraud
    page.goto(f"/models/{model['id']}")
    expect(region(page, "The score").get_by_role("heading")).to_contain_text("flags almost nobody")
    expect(page.get_by_role("rowheader", name="PR AUC for fraud")).to_be_visible()
    for name in ("roc", "reliability", "precision-recall", "gains", "thresholds"):
        assert "“fraud”" in " ".join(texts_of(plot(client, model, name))), name

    chart = page.get_by_alt_text("Recall and precision by the share")
    chart.click(position={"x": chart.bounding_box()["width"] * (0.15 + 0.79 / 2), "y": 99})
    expect(field(page, "Share to flag")).to_have_value("50")
    facts = page.get_by_role("group", name="At this threshold")
    expect(facts).to_contain_text(re.compile(r"Rows flagged(49|50)"))
    field(page, "Cost of a false alarm").fill("1")
    field(page, "Cost of a miss").fill("nine")
    press(page, "Pick by costs")
    expect(page.get_by_role("alert")).to_contain_text("Cost of a miss must be")
    field(page, "Cost of a miss").fill("9")
    press(page, "Pick by costs")
    expect(facts).to_contain_text("Their cost")
    picked = float(facts.get_by_role("definition").first.inner_text())
    copy = trained(page, client, "Train a copy with it")
    assert copy["threshold"] == pytest.approx(picked, abs=0.02)
    expect(region(page, "The score").get_by_role("heading")).to_have_text("Better than guessing")


def test_a_text_shows_its_words_and_a_row_its_reasons_and_command(service, visit, models):
    page = visit(service)
    page.goto(f"/models/{models['text']['id']}")
    expect(page.get_by_role("group", name="Within message")).to_contain_text("prize")
    follow(page, "Try it")
    field(page, "message").fill("it's a prize, `see` $you")
    press(page, "Predict")
    expect(region(page, "Why")).to_contain_text(re.compile(r"spam.*message: prize.*\+", re.S))
    command = page.locator("#command code").text_content()
    done = subprocess.run(f"{command} --noproxy '*'", shell=True, capture_output=True, check=True)
    answer = json.loads(done.stdout)
    assert answer["predictions"] == ["spam"]
    expect(region(page, "Why")).to_contain_text(
        f"{100 * answer['reasons'][0][0]['contribution']:.1f}"
    )


def test_a_scored_file_keeps_its_identifier_and_gains_reasons(service, visit, fraud):
    page = visit(service)
    page.goto(f"/models/{fraud[1]['id']}/score?threshold=0.1")
    field(page, "Reasons").select_option("1")

    def scored(text):
        file = {"name": "new.csv", "mimeType": "text/csv", "buffer": text}
        field(page, "The rows to score").set_input_files(file)
        with page.expect_download() as download:
            press(page, "Score and download")
        return pl.read_csv(download.value.path())

    table = scored(b"risk,payment_id\n3,p-1\n0,p-2\n")
    rows = table.select("payment_id", "prediction", "reason_1").rows()
    assert rows == [("p-1", "fraud", "risk"), ("p-2", "ok", "risk")]
    assert scored(b"risk\n3\n").columns[0] == "prediction"


def test_the_better_model_is_served_drifts_and_is_rolled_back(service, client, visit):
    rows = customers(900).drop("churn")
    past, later = (
        upload(client, part.write_csv(), name=name)
        for part, name in ((rows[:500], "past"), (rows[500:], "later"))
    )
    weak = train(client, past, "spend", exclude=["plan"], name="Weak", alias="spend")
    strong = train(client, past, "spend", name="Strong", holdout_fraction=0.2)
    page = visit(service, viewport=PHONE)
    page.goto(f"/compare?model={weak['id']}&model={strong['id']}")
    field(page, "Score both on").select_option(later["id"])
    press(page, "Compare")
    expect(region(page, "The verdict").get_by_role("heading")).to_have_text("B is better")
    holdout = page.get_by_role("table", name="Holdout")
    expect(holdout).to_contain_text(f"{strong['metrics']['holdout']['r2']:.3f}")
    expect(page.get_by_role("row", name="Columns of one alone")).to_contain_text("plan")

    follow(page, "Serve B")
    field(page, "Comment").fill("Knows the plan")
    for consent, reason in (
        ("Move the alias", "serves 'Weak'"),
        ("The callers are ready", "'plan'"),
    ):
        press(page, "Serve")
        expect(page.get_by_role("alert")).to_contain_text(reason)
        assert ok(client.get("/v1/aliases/spend"))["model_id"] == weak["id"]
        field(page, consent).check()
    press(page, "Serve")
    history = page.get_by_role("list", name="History").get_by_role("listitem")
    expect(history).to_contain_text([re.compile("Strong.*Knows the plan", re.S), "Weak"])

    predict(client, "spend", rows.with_columns(pl.col("tenure") * 30).to_dicts())
    page.reload()
    expect(region(page, "Drift by column").get_by_role("rowheader")).to_have_text(
        ["tenure drifted", "plan"]
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    field(page, "Rows").select_option(later["id"])
    press(page, "Show")
    expect(page.get_by_role("group", name="The drift in short")).to_contain_text("No column")

    press(page, "Roll back spend")
    press(page, "Roll back now")
    expect(history).to_contain_text(
        [re.compile(r"Weak.*\sserving", re.S), re.compile(r"\srolled back"), "Weak"]
    )
    sent_twice = client.post("/aliases/spend/rollback", params={"model": strong["id"]})
    assert sent_twice.headers["location"].endswith("moved_meanwhile")


def test_training_asks_before_it_takes_an_alias(service, client, visit, dataset):
    first = train(client, dataset, "churn", alias="in-use", params={"n_estimators": 5})
    page = visit(service)
    open_training_form(page, dataset, "churn")
    field(page, "Alias").fill("in-use")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text(first["id"][-6:])
    field(page.get_by_role("alert"), "If the alias is in use").select_option("if_sound")
    model = trained(page, client)
    assert ok(client.get("/v1/aliases/in-use"))["model_id"] == model["id"] != first["id"]


def test_lists_tell_things_apart_and_find_them(service, client, visit):
    dataset = upload(client, customers().write_csv(separator=";"), name="Nordics", delimiter=";")
    model = train(client, dataset, "churn", name="Spring", alias="oslo")
    page = visit(service)
    page.goto(f"/datasets/{dataset['id']}")
    expect(page.get_by_text("Separator: ;")).to_be_visible()
    follow(page, f"Spring {model['id'][-6:]}")
    press(page, "Rename model")
    field(page, "New name").fill("Autumn")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Autumn")

    score = f"{model['metrics']['headline']['value']:.3f}"
    for path, words, line in (
        ("/models", "autumn", f"Autumn.*oslo.*churn.*Nordics.*{score}"),
        ("/models", "oslo", "Autumn"),
        ("/datasets", "nordics", "Nordics.*300 rows"),
        ("/jobs", "spring", "Spring.*Nordics.*Succeeded"),
        ("/jobs", "no such job", "Nothing matches"),
    ):
        page.goto(path)
        field(page, "Search").fill(words)
        press(page, "Search")
        expect(page.get_by_role("listitem")).to_have_text([re.compile(line, re.S)])


def test_the_example_in_the_api_reference_fits_the_readme_model(service, client, visit, request):
    table = (request.config.rootpath / "examples" / "churn.csv").read_bytes()
    train(client, upload(client, table), "churn", alias="churn")
    request.addfinalizer(lambda: client.delete("/v1/aliases/churn"))  # other tests use that name
    page = visit(service)
    page.goto("/docs")
    operation = page.locator("#operations-predictions-predict")
    operation.get_by_role("button").first.click()
    press(operation, "Try it out")
    operation.get_by_placeholder("id").fill("churn")
    with page.expect_response("**/v1/models/churn/predict") as sent:
        press(operation, "Execute")
    assert sent.value.status == 200
