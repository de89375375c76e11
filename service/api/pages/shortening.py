"""Users' names, cut to fit a chart or a chip."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from service.api.pages.spelling import cell


def labels(values: Iterable[Any], room: int) -> list[str]:
    """Each as `label` cuts it, but names that differ get labels that differ."""
    texts = [cell(value) for value in values]
    names = list(dict.fromkeys(texts))
    cut = _told_apart(names, room)
    counts = Counter(cut)
    short = {
        name: text if counts[text] == 1 else f"{label(text, room - 4)} ({place})"
        for place, (name, text) in enumerate(zip(names, cut, strict=True), 1)
    }
    return [short[text] for text in texts]


def _told_apart(names: list[str], room: int) -> list[str]:
    """Names that would be cut alike lose what they share at both ends instead."""
    cut = [label(name, room) for name in names]
    alike = defaultdict(list)
    for place, text in enumerate(cut):
        alike[text].append(place)
    for places in (places for places in alike.values() if len(places) > 1):
        group = [names[place] for place in places]
        start = _shared_words(group)
        end = _shared_words([name[start:][::-1] for name in group])
        for place, name in zip(places, group, strict=True):
            cut[place] = label(
                "…" * bool(start) + name[start : len(name) - end] + "…" * bool(end), room
            )
    return cut


def _shared_words(names: list[str]) -> int:
    """The length of the start that all share, less the few letters of an unfinished word."""
    shared = os.path.commonprefix(names)  # noqa: RUF071
    unfinished = len(re.findall(r"[^\W_]*$", shared[-6:])[0])
    return len(shared) - unfinished % 6


def label(value: Any, room: int) -> str:
    """A user's text on one line, at most `room` letters wide. Names often differ at their ends."""
    text = cell(value)
    if len(text) > 2 * room:
        text = f"{text[:room]}…{text[-room:]}"
    # XML cannot hold most control characters.
    text = "".join(" " if _is_control(letter) else letter for letter in text)
    if width_of(text) <= room:
        return text
    head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :]
    while width_of(head + tail) >= room:
        head, tail = (head[:-1], tail) if len(head) > 2 * len(tail) else (head, tail[1:])
    return f"{head}…{tail}"


def _is_control(letter: str) -> bool:
    return unicodedata.category(letter) in ("Cc", "Cs") or letter in "\ufffe\uffff"


def width_of(text: str) -> float:
    def of_letter(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF":
            return 2
        return 1.5 if letter.isupper() else 1

    return sum(map(of_letter, text))
