"""The options that benchmarks share, and the tables that they print."""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path


def options_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("FOREST_TEST_DATA"),
        help="the folder of real data (default: FOREST_TEST_DATA); without it, synthetic tables",
    )
    parser.add_argument("--threads", type=int, default=2)
    return parser


class Table:
    """A Markdown table, printed a row at a time."""

    def __init__(self, *headings: str) -> None:
        print()
        self.row(*headings)
        print("|" + "---|" * len(headings))

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(shown, cells)) + " |", flush=True)


def shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else "" if cell is None else str(cell)


def seconds_of(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started
