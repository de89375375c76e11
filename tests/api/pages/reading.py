"""Names that must stay text, and how tests read charts and pages."""

import html
import re
from xml.etree import ElementTree

SCRIPT, MATHS, JAPANESE = "<script>", "$x_1$", "居住地域"
LONG = "a very long name " * 20 + "with an end"
SVG = "{http://www.w3.org/2000/svg}"


def plot(client, model, name, **query):
    return client.get(f"/v1/models/{model['id']}/plots/{name}.svg", params=query)


def texts_of(response):
    """What a chart says. It must be well-formed, and hold no script."""
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "image/svg+xml"
    root = ElementTree.fromstring(response.content)
    assert root.tag == f"{SVG}svg"
    assert not list(root.iter(f"{SVG}script"))
    return [element.text for element in root.iter(f"{SVG}text")]


def words_of(response, status=200):
    """What a page says, on one line."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"].startswith("text/html")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())
