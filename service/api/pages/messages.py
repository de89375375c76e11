"""The API's messages on the page, where options and choices have the form's names."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

from service.api.pages.fields import BY_NAME, LABELS
from service.errors import Notice

# Messages put options and their values in backticks. Text in quotes is a user's, and stays.
CODE_SPAN = re.compile(
    r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|`(?P<name>[\w.,-]+)(?:\[\d+\])?(?:=(?P<value>\w+))?`"
    r"(?:(?P<link> | to )'(?P<choice>\w+)'(?! or '))?"
)
# Where the API's remedy is a route.
OWN_WORDS = {
    "dataset_not_found": "That dataset has been deleted.",
    "alias_not_found": "That alias has been removed.",
    "model_not_found": "That model has been deleted.",
}
# What a redirect may report, by the key in its `done`.
DONE = {
    "dataset_deleted": "The dataset was deleted.",
    "model_deleted": "The model was deleted.",
    "alias_removed": "The alias was removed.",
    "renamed": "The name was saved.",
    "serving": "The alias now serves this model.",
    "rolled_back": "The alias was rolled back.",
    "moved_meanwhile": "The alias had moved since that page was loaded, so it was left as it is.",
}


def in_page_words(message: str, fields: Iterable[str] = (), code: str = "") -> Markup:
    """`fields` are the error's. They tell `grid.max_depth` from `params.max_depth`."""
    message = OWN_WORDS.get(code, message)
    meant = {name.rpartition(".")[2]: name for name in reversed(list(fields))}
    html, end = Markup(), 0
    for match in CODE_SPAN.finditer(message):
        if name := match["name"]:
            html, end = html + message[end : match.start()], match.end()
            label = LABELS.get(meant.get(name, name)) or LABELS.get(name.rpartition(".")[2])
            html += Markup("<b>{}</b>" if label else "<code>{}</code>").format(label or name)
            html += f" = {match['value']}" if match["value"] else ""
            if choice := match["choice"]:
                menu = BY_NAME[name].choices if name in BY_NAME else {}
                html += f"{match['link']}'{menu.get(choice, choice)}'"
    return html + escape(message[end:])


def as_plain_text(notice: Notice) -> Notice:
    """For a download's header, which the page's script shows."""
    return Notice(notice.code, in_page_words(notice.message).striptags())
