"""In a real browser: no control misleads, loses what was typed, or acts twice."""

import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.api.calls import customers, ok, parquet, submit, train, upload
from tests.api.pages.browsing import PHONE, field, open_training_form, press
from tests.api.pages.firefox import firefox

# What is typed, and what the page then says: the number in its curl command, or a refusal.
NUMBERS = {
    "29,85": '"tenure": 29.85',
    "1.889,50": '"tenure": 1889.5',
    "1O5": "has '1O5'",
    "1,500": "Write 1500 or 1.5000",
}


def jobs_on(client, dataset):
    jobs = ok(client.get("/v1/jobs"))["items"]
    return [job for job in jobs if job["request"]["dataset_id"] == dataset["id"]]


def test_a_typed_number_is_the_number_meant_or_is_refused(service, visit, regressor):
    page = visit(service)
    page.goto(f"/models/{regressor['id']}/predict")
    for typed, said in NUMBERS.items():
        field(page, "tenure").clear()
        field(page, "tenure").press_sequentially(typed)
        press(page, "Predict")
        expect(page.locator("[data-outcome]")).to_contain_text(said)
    expect(page.get_by_role("alert").get_by_label("tenure")).to_have_value("1,500")


def test_firefox_reads_typed_numbers_alike(service, regressor, tmp_path):
    with firefox(tmp_path) as tab:
        for typed, said in NUMBERS.items():
            tab.go_to(f"{service.url}/models/{regressor['id']}/predict")
            tab.type_into(f"[name='column.{regressor['features'].index('tenure')}']", typed)
            assert said in tab.text_of("[data-outcome]")


@pytest.mark.parametrize(
    ("label", "typed"),
    [
        ("Trees", "0"),
        ("Rows per tree", "lots"),
        ("Trees to try", "100, 1,500"),
        ("Trees to try", "10, 0"),
        ("Columns per split to try", "1, 3, 20"),
        ("Depths to try", "4, deep"),
        ("Leaf sizes to try", "1, 0.5"),
    ],
)
def test_a_refusal_shows_its_field_though_that_was_closed(service, visit, dataset, label, typed):
    page = visit(service, viewport=PHONE)
    open_training_form(page, dataset, "churn")
    field(page, label).fill(typed)
    page.get_by_text("More options").click()
    press(page, "Train")
    alert = page.get_by_role("alert")
    expect(alert.get_by_role("textbox")).to_have_value(typed)
    expect(field(alert, label)).to_be_in_viewport()
    assert "_" not in alert.inner_text()


def test_a_refused_kind_is_put_right_beside_its_message(service, visit, dataset):
    page = visit(service, viewport=PHONE)
    open_training_form(page, dataset, "churn")
    field(page, "Kind of plan").select_option(label="Number")
    press(page, "Train")
    field(page.get_by_role("alert"), "Kind of plan").select_option(label="As it was read")
    press(page, "Train")
    page.wait_for_url("**/models/*")


def test_a_bad_cell_among_the_closed_columns_is_shown(service, visit, models):
    page = visit(service)
    page.goto(f"/models/{models['wide']['id']}/predict")
    page.get_by_text("more columns").click()
    page.locator("#more-columns input").last.fill("1O5")
    page.get_by_text("more columns").click()
    press(page, "Predict")
    expect(page.get_by_role("alert").get_by_role("textbox")).to_have_value("1O5")


def test_train_pressed_again_and_again_starts_one_job(service, client, visit):
    dataset, page = upload(client, customers().write_csv()), visit(service)
    open_training_form(page, dataset, "churn")
    field(page, "Trees").fill("10000")
    field(page, "Cross-validation").fill("50")
    form = page.evaluate("Object.fromEntries(new FormData(document.forms.train))")
    page.evaluate("setInterval(() => document.forms.train.requestSubmit(), 50)")
    page.wait_for_url("**/jobs/*")
    # Without the script, the browser would have sent the form again.
    again = client.post(f"/datasets/{dataset['id']}", data=form)
    assert page.url.endswith(again.headers["location"])
    press(page, "Cancel training")
    expect(page.get_by_role("heading", level=1)).to_have_text("Training was cancelled")
    assert [job["status"] for job in jobs_on(client, dataset)] == ["cancelled"]
    again = client.post(f"/datasets/{dataset['id']}", data=form)
    assert not page.url.endswith(again.headers["location"])
    ok(client.post(f"/v1{again.headers['location']}/cancel"))


def test_a_result_goes_when_its_input_changes(service, visit, classifier):
    page = visit(service)
    page.goto(f"/models/{classifier['id']}/predict")
    press(page, "Predict")
    expect(page.get_by_role("region", name="The prediction")).to_be_visible()
    field(page, "tenure").fill("7")
    expect(page.get_by_role("region", name="The prediction")).to_have_count(0)

    page.goto(f"/models/{classifier['id']}/score")
    file = {"mimeType": "text/csv", "buffer": b"tenure,plan\n3,gold\n"}
    field(page, "The rows to score").set_input_files(file | {"name": "a.csv"})
    press(page, "Score and download")
    expect(page.get_by_text("They are for a.csv")).to_be_visible()
    field(page, "The rows to score").set_input_files(file | {"name": "b.csv"})
    page.context.set_offline(True)
    press(page, "Score and download")
    expect(page.get_by_text("could not be sent")).to_be_visible()
    expect(page.get_by_text("The predictions are ready")).to_have_count(0)


def test_a_job_that_fails_out_of_sight_is_listed_as_failed(processes, visit):
    service = processes.serve("--no-worker")
    ok(submit(service.client, upload(service.client, customers().write_csv()), "spend"), 202)
    page = visit(service)
    page.goto("/")
    entry = page.get_by_role("listitem").filter(has_text="spend")
    expect(entry).to_contain_text("Queued")
    processes.worker(max_model_bytes=1_000)
    expect(entry).to_contain_text("Failed")
    for path in ("/", "/jobs"):
        page.goto(path)
        expect(entry).to_contain_text(re.compile("would pass the limit.*Failed", re.S))


def test_the_form_is_kept_from_one_page_of_columns_to_the_next(service, client, visit):
    wide = upload(client, parquet(pl.DataFrame(np.random.default_rng(0).random((20, 251)))))
    page = visit(service)
    open_training_form(page, wide, "column_7")
    field(page, "Trees").fill("7")
    for first in (101, 201):
        press(page, "Next")
        expect(page.get_by_text(f"{first} to ")).to_be_in_viewport()
    expect(field(page, "Trees")).to_have_value("7")
    press(page, "Train")
    page.wait_for_url("**/models/*")
    (job,) = jobs_on(client, wide)
    assert (job["request"]["target"], job["request"]["params"]["n_estimators"]) == ("column_7", 7)


def test_the_holdout_menu_tells_every_dataset_apart(service, client, visit, dataset):
    same = [upload(client, f"x,y\n1,{n}\n2,3\n", name="export.csv") for n in range(30)]
    page = visit(service)
    open_training_form(page, dataset, "churn")
    offered = field(page, "Holdout dataset").get_by_role("option", name="export.csv")
    assert len(set(offered.all_inner_texts())) == len(same)


@pytest.mark.parametrize("has_script", [True, False])
def test_a_confirmation_is_modal(service, visit, dataset, has_script):
    page = visit(service, java_script_enabled=has_script)
    page.goto(f"/datasets/{dataset['id']}")
    beneath = page.get_by_role("link", name="Models", exact=True).bounding_box()
    page.get_by_role("button", name="Delete dataset").click()
    for _ in range(5):
        page.keyboard.press("Tab")
        assert page.locator("a:focus, #train :focus").count() == 0
    page.mouse.click(beneath["x"] + 9, beneath["y"] + 9)
    press(page, "Keep it")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert page.url.endswith(dataset["id"])


def test_on_a_phone_nothing_is_cut_or_out_of_sight(service, client, visit):
    name = "AverageMonthlyLongDistance"
    dataset = upload(client, customers().rename({"tenure": name}).write_csv())
    model = train(client, dataset, "churn", alias="a_long_alias_" * 7)
    page = visit(service, viewport=PHONE)
    for path in (f"/models/{model['id']}", f"/compare?model={model['id']}&model={model['id']}"):
        page.goto(path)
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        expect(page.get_by_text("lower is better").first).to_be_visible()
        assert page.locator("th bdi", has_text=name).first.bounding_box()["height"] < 30
    page.goto(f"/models/{model['id']}/predict")
    field(page, name).fill("1e9")
    press(page, "Predict")
    expect(page.get_by_role("region", name="The prediction")).to_be_in_viewport()


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_the_page_and_its_charts_follow_the_theme(service, visit, classifier, scheme, is_dark):
    page = visit(service, color_scheme=scheme)
    page.goto(f"/models/{classifier['id']}")
    corner_and_card = """image => {
      const canvas = new OffscreenCanvas(9, 9).getContext("2d");
      canvas.drawImage(image, 0, 0);
      const colour = canvas.getImageData(2, 2, 1, 1).data.slice(0, 3);
      const card = getComputedStyle(image.closest(".card"));
      return [`rgb(${colour.join(", ")})`, card.backgroundColor];
    }"""
    corner, card = page.locator("figure img").first.evaluate(corner_and_card)
    assert corner == card and (card != "rgb(255, 255, 255)") == is_dark
