"""The look that all charts share, and how one becomes SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator, NullLocator

from service.api.pages.report import Theme, Width
from service.api.pages.shortening import labels, width_of

INK, MUTED, FAINT, RULE = "#1c2824", "#56635d", "#a3ada7", "#e9ebe6"
GREEN, ORANGE, BLUE = "#17735a", "#d9771e", "#3f74b8"
SERIES = (GREEN, ORANGE, BLUE, "#a8487e", "#8c8a1f", "#45aebd", "#6b55b0", "#6f6f6f")
PAPER = "#ffffff"
# Charts are drawn in the colours above. The dark theme's style sheet swaps each for its own.
DARK = {PAPER: "#18211e", INK: "#e4ebe7", MUTED: "#a2b0a9", FAINT: "#66746d", RULE: "#2a3531"}
DARK |= zip(
    SERIES,
    ("#4fbf97", "#f0a050", "#79a8e6", "#df86b7", "#c6c45a", "#6fd0de", "#a795e6", "#a8a8a8"),
    strict=True,
)
DARK_STYLE = "".join(
    f'[style*="{paint}: {light}"]{{{paint}:{dark}!important}}'
    for light, dark in DARK.items()
    for paint in ("fill", "stroke")
).encode()
# So that lines differ by more than their colour.
MARKERS = "os^DvPX<"

# In points, which the page shows at about one to a pixel.
SIZES = {"wide": (500, 310), "narrow": (330, 280)}
ROW_HEIGHT = 22
STEPS = (1, 2, 2.5, 5, 10)

# Text stays text, and the reader's browser draws it: it has fonts for every script.
BROWSER_FONTS = (
    b"text{font-family:Inter,system-ui,-apple-system,'Segoe UI',Roboto,sans-serif!important;"
    b"white-space:pre}"
)
warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from font")

# Set once, because `rc_context` is not safe among threads. A matplotlibrc has no say.
matplotlib.rcdefaults()
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "forest",
        "font.sans-serif": ["DejaVu Sans"],
        "font.size": 11.5,
        "text.color": INK,
        "axes.axisbelow": True,
        "axes.edgecolor": FAINT,
        "axes.grid": True,
        "axes.labelcolor": MUTED,
        "axes.labelpad": 7,
        "axes.spines.left": False,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "grid.color": RULE,
        "legend.columnspacing": 1,
        "legend.frameon": False,
        "legend.handlelength": 1.5,
        "legend.handletextpad": 0.5,
        "lines.linewidth": 2.2,
        "lines.markersize": 5,
        "lines.solid_capstyle": "round",
        "xtick.labelcolor": MUTED,
        "xtick.major.pad": 6,
        "xtick.major.size": 0,
        "ytick.labelcolor": MUTED,
        "ytick.major.pad": 6,
        "ytick.major.size": 0,
    }
)


class ShortNumbers(Formatter):
    """Each tick in full, with no shared offset or power to overlook: 0.25, 2015, 40k, 1.5M."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        largest = max(map(abs, self.axis.get_view_interval()))  # type: ignore[union-attr]
        if abs(x) < largest * 1e-12:
            return "0"
        for suffix, scale, least in (("bn", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
            if least <= largest < 1e13:
                return f"{x / scale:.14g}{suffix}"
        return f"{x:.14g}"


class Canvas:
    """One chart. `room` is about how many letters fit across it."""

    def __init__(self, width: Width) -> None:
        self.is_narrow = width == "narrow"
        self._width, height = SIZES[width]
        self.room = self._width // 8
        self.figure = Figure((self._width / 72, height / 72), dpi=72, layout="constrained")
        self.axes: Axes = self.figure.add_subplot()
        for axis in (self.axes.xaxis, self.axes.yaxis):
            axis.set_major_locator(MaxNLocator(4 if self.is_narrow else 5, steps=STEPS))
            axis.set_major_formatter(ShortNumbers())

    def set_height(self, points: float) -> None:
        self.figure.set_size_inches(self._width / 72, points / 72)

    def name_axes(self, x: str, y: str = "") -> None:
        self.axes.set(xlabel=x, ylabel=y)

    def show_percent(self, which: str) -> None:
        for letter in which:
            axis = getattr(self.axes, f"{letter}axis")
            axis.set_major_formatter(lambda share, _: f"{round(100 * share, 8):zg}%")

    def list_rows(self, names: Sequence[Any], share: float = 0.48) -> None:
        """Makes the vertical axis a list, read from the top; row `i` is at height `i`."""
        self.set_height(max(ROW_HEIGHT * len(names), 70) + 60)
        texts = labels(names, int(self.room * share))
        self.axes.set_yticks(range(len(names)), texts, color=INK)
        self.axes.set_ylim(len(names) - 0.4, -0.6)
        self.axes.xaxis.set_major_locator(MaxNLocator(3 if self.is_narrow else 5, steps=STEPS))
        self.axes.grid(False, axis="y")

    def add_bars(
        self, values: np.ndarray, spell: Callable[[float], str], color: str = GREEN
    ) -> Any:
        """One for each row of the list, with its value at its end."""
        bars = self.axes.barh(range(len(values)), values, 0.62, color=color, alpha=0.85)
        self.axes.bar_label(bars, [spell(value) for value in values], padding=5, size=10)
        self.axes.margins(x=0.3 if self.is_narrow else 0.2)
        return bars

    def count_members_along(self, sizes: Sequence[int], noun: str) -> None:
        self.axes.set_xscale("log")
        ticks = [size for size in sizes if str(size).rstrip("0") == "1"]
        if sizes[-1] >= 2 * max(ticks, default=0):
            ticks.append(sizes[-1])
        self.axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
        self.axes.xaxis.set_minor_locator(NullLocator())
        self.axes.set_xlabel(f"Number of {noun}s")

    def add_legend(self, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
        """Above the plot. Named outright, as Matplotlib hides labels that start with `_`."""
        handles, texts = zip(*entries, strict=True)
        # An ellipsis is about as wide as two letters.
        widest = max(width_of(text) + text.count("…") for text in texts)
        columns = max(1, int((self.room + 4) // (widest + 5)))
        self.figure.legend(
            handles, texts, loc="outside upper left", ncols=columns, title=title, alignment="left"
        )
        n_lines = -(-len(texts) // columns) + bool(title)
        self.set_height(self.figure.get_figheight() * 72 + 17 * (n_lines - 1))

    def pin_across(self, left: float, right: float) -> None:
        """Once all is drawn: the axes span this part of the width, whatever the labels need."""
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")
        place = self.axes.get_position()
        self.axes.set_position((left, place.y0, right - left, place.height))

    def to_svg(self, title: str, theme: Theme) -> bytes:
        file = io.BytesIO()
        metadata = {"Title": title, "Date": None, "Creator": None, "Format": None, "Type": None}
        self.figure.savefig(file, format="svg", metadata=metadata)
        style = BROWSER_FONTS + (DARK_STYLE if theme == "dark" else b"")
        return file.getvalue().replace(b"</style>", style + b"</style>", 1)
