"""What a user does in a browser."""

import re

PHONE = {"width": 360, "height": 740}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def field(page, label):
    return page.get_by_label(label, exact=True)


def id_in(page):
    return re.search(r"/(?:models|datasets)/(\w+)", page.url)[1]


def open_training_form(page, dataset, target):
    page.goto(f"/datasets/{dataset['id']}")
    field(page, "Column to predict").select_option(label=target)
    page.get_by_text("More options").click()
