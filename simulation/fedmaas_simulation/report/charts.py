"""Charts as inline SVG, in one style."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, PINK, GREY, SLATE = (
    "#0b63b6",
    "#d95f02",
    "#0a8a64",
    "#b5508f",
    "#a3abb5",
    "#47515e",
)
"""Told apart with any common colour blindness."""

COLOURS = {"learned": BLUE, "biased": PINK, "fixed": SLATE, "random": GREY, "oracle": GREEN}

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "svg.hashsalt": "fedmaas",  # The same chart gives the same bytes.
    "font.size": 10.5,
    "text.color": SLATE,
    "axes.labelcolor": SLATE,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, PINK, SLATE, GREY]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ed",
    "xtick.color": GREY,
    "xtick.labelcolor": SLATE,
    "ytick.labelcolor": SLATE,
    "ytick.left": False,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
}


def chart(draw: Callable[[Axes], object], alt: str, size: tuple[float, float] = (5, 3.2)) -> Markup:
    """What `draw` puts on a pair of axes. At 5 inches wide, its text is legible on a phone."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.add_subplot())
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    # matplotlib has escaped the text in it.
    drawing = Markup(svg.getvalue().partition("<svg")[2])
    return Markup('<svg role="img" aria-label="{}"').format(alt) + drawing
