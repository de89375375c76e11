"""The page in a real browser."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.api.calls import customers, ok, predict
from tests.api.pages.browsing import PHONE, field, follow, id_in, open_training_form, press
from tests.api.pages.reading import MATHS, SCRIPT

KEY = "a-key-for-the-page"


@pytest.fixture
def table(tmp_path):
    """Its dates may have the day or the month first."""
    frame = customers().rename({"tenure": SCRIPT, "plan": MATHS})
    days = [f"0{1 + row % 9}/0{1 + row % 4}/2024" for row in range(len(frame))]
    frame.with_columns(joined=pl.Series(days)).write_csv(tmp_path / "customers.csv")
    return tmp_path / "customers.csv"


@pytest.fixture(params=["without keys", "with keys"])
def site(request, service, processes, visit):
    """A tab, and a client of the same service."""
    if request.param == "without keys":
        return visit(service), service.client
    guarded = processes.serve(api_keys=KEY)
    assert visit(guarded).request.get("/").status == 401
    guarded.client.headers["authorization"] = f"Bearer {KEY}"
    return visit(guarded, http_credentials={"username": "", "password": KEY}), guarded.client


def delete_what_is_shown(page, kind):
    page.get_by_role("button", name=f"Delete {kind}").click()
    press(page, "Delete for good")
    expect(page.get_by_role("status").first).to_have_text(f"The {kind} was deleted.")


def test_from_a_file_to_predictions(site, table):
    page, client = site
    page.goto("/")
    field(page, "Your table").set_input_files(table)
    press(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("Set Date order")
    page.get_by_role("alert").get_by_label("Date order").select_option("dmy")
    press(page, "Upload")  # The file is still chosen.
    expect(page.get_by_role("heading", level=1)).to_have_text("customers.csv")
    expect(page.get_by_role("rowheader")).to_have_text([SCRIPT, MATHS, "spend", "churn", "joined"])
    dataset_id = id_in(page)

    field(page, "Column to predict").select_option(label="churn")
    page.get_by_text("More options").click()
    page.get_by_role("checkbox", name="spend").check()
    field(page, "Leading estimate").select_option("oob")
    field(page, "Holdout").select_option(label="20%")
    field(page, "Columns per split to try").fill("1, 9")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("Columns per split to try is 9")
    expect(page.get_by_role("checkbox", name="spend")).to_be_checked()
    expect(field(page, "Columns per split to try")).to_have_value("1, 9")
    field(page, "Columns per split to try").fill("1, all")
    press(page, "Train")

    page.wait_for_url("**/models/*", timeout=120_000)
    model = ok(client.get(f"/v1/models/{id_in(page)}"))
    assert model["features"] == [SCRIPT, MATHS, "joined"]
    assert model["metrics"]["holdout"]["n_rows"] == 60
    headline = page.get_by_role("region", name="The score")
    expect(headline).to_contain_text(f"{model['metrics']['headline']['value']:.3f}")
    expect(headline).to_contain_text("Better than guessing")
    field(page, "Column").select_option(label=MATHS)
    press(page, "Show")
    page.wait_for_url("**#effect")
    expect(
        page.get_by_alt_text(f"The average prediction for each value of {MATHS}")
    ).to_be_visible()
    widths = page.eval_on_selector_all("figure img", "all => all.map(each => each.naturalWidth)")
    assert len(widths) == 12 and all(widths)

    follow(page, "Try it")
    field(page, SCRIPT).fill("25")
    field(page, MATHS).select_option(label="silver")
    field(page, "joined").fill("soon")
    press(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("'soon'")
    field(page, "joined").fill("")
    press(page, "Predict")
    answer = predict(client, model, [{SCRIPT: 25, MATHS: "silver", "joined": None}])
    share = f"{100 * answer['probabilities'][0][1]:.1f}".removesuffix(".0")
    expect(page.get_by_role("region", name="The prediction")).to_contain_text(f"yes{share}%")

    follow(page, "Score a file")
    table.write_text(table.read_text().replace("gold", "platinum"))
    field(page, "The rows to score").set_input_files(table)
    field(page, "Columns to copy through").fill(SCRIPT)
    with page.expect_download() as scored:
        press(page, "Score and download")
    predictions = pl.read_csv(scored.value.path())
    assert predictions.columns == [SCRIPT, "prediction", "probability_no", "probability_yes"]
    assert len(predictions) == 300
    expect(page.get_by_role("status").first).to_contain_text("platinum")

    with page.expect_download() as exported:
        follow(page, "Download the model")
    delete_what_is_shown(page, "model")
    assert client.get(f"/v1/models/{model['id']}").status_code == 404
    page.get_by_text("Import a model").click()
    field(page, "Model file").set_input_files(exported.value.path())
    press(page, "Import")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Predicting churn")

    page.goto(f"/datasets/{dataset_id}")
    delete_what_is_shown(page, "dataset")
    assert client.get(f"/v1/datasets/{dataset_id}").status_code == 404


def test_progress_moves_and_a_cancelled_job_keeps_its_settings(service, visit, odd_dataset):
    page = visit(service)
    open_training_form(page, odd_dataset, "amount")
    field(page, "Trees").fill("10000")
    field(page, "Cross-validation").fill("10")
    press(page, "Train")
    bar = page.get_by_role("progressbar")
    expect(bar).not_to_have_attribute("value", bar.get_attribute("value"))
    press(page, "Cancel training")
    expect(page.get_by_role("heading", level=1)).to_have_text("Training was cancelled")
    follow(page, "Back to the settings")
    expect(field(page, "Trees")).to_have_value("10000")


def test_with_the_keyboard_alone_and_no_script(service, visit, table):
    page = visit(service, java_script_enabled=False)

    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(40):
            page.keyboard.press("Tab")
            if control.and_(page.locator(":focus")).count():
                return
        pytest.fail(f"the Tab key never reached {control}")

    def enter(name):
        tab_to(page.get_by_role("button", name=name, exact=True))
        page.keyboard.press("Enter")

    page.goto("/")
    pl.read_csv(table).drop("joined").write_csv(table)
    field(page, "Your table").set_input_files(table)
    enter("Upload")
    tab_to(field(page, "Column to predict"))
    page.keyboard.type("spend")
    enter("Train")
    expect(page.get_by_role("region", name="The score")).to_contain_text("variation in spend")
    tab_to(page.get_by_role("link", name="Try it"))
    page.keyboard.press("Enter")
    enter("Predict")
    expect(page.get_by_role("region", name="The prediction")).to_contain_text("90% of such rows")


def test_two_models_are_compared(service, visit, models):
    page = visit(service)
    page.goto("/compare")
    field(page, "Model A").select_option(models["regression"]["id"])
    field(page, "Model B").select_option(models["linear"]["id"])
    press(page, "Compare")
    importances = page.get_by_role("table", name="Importances")
    expect(importances.get_by_role("row", name=SCRIPT)).to_contain_text(
        re.compile(r"#\d.*#\d", re.S)
    )
    expect(importances.get_by_role("row", name="a very long")).to_contain_text("not used")
    page.goto("/models")
    for box in page.get_by_role("checkbox").all()[:2]:
        box.check()
    press(page, "Compare")
    expect(page.get_by_role("region", name="The score")).to_have_count(2)


def test_every_page_fits_a_phone_and_names_its_controls(service, visit, models, odd_dataset):
    page = visit(service, viewport=PHONE)
    one, other = models["two classes"]["id"], models["200 classes"]["id"]
    paths = [
        "/",
        "/datasets",
        "/jobs",
        "/aliases",
        "/models",
        f"/datasets/{odd_dataset['id']}",
        "/models/absent",
    ]
    paths += [f"/models/{one}{tab}" for tab in ("", "/predict", "/score", "/serve")]
    for path in [*paths, f"/compare?model={one}&model={other}"]:
        page.goto(path)
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        unnamed = page.eval_on_selector_all(
            "input:not([type=hidden]), select, textarea, main img",
            "all => all.filter(e => !(e.labels?.length || e.ariaLabel || e.alt)).map(e => e.name)",
        )
        assert not unnamed, path
        assert page.locator("script").count() == 1, path
