"""Plots in one style, drawn without pyplot, so that they need no display and leave no global state."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
"""Okabe and Ito's, which colour-blind readers can tell apart."""

_STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a user's text is a dollar
    "text.usetex": False,
}
_DOTS_AN_INCH = 100


@contextlib.contextmanager
def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (3.8, 3)
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure and its panels, row by row, each `size` inches. Draw within the block: the style holds there."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def side_by_side(draw: Callable[[list[Axes]], None], count: int) -> bytes:
    """One PNG of so many panels."""
    with panels(*((2, 2) if count == 4 else (1, count)), size=(5.2, 3.4)) as (figure, each):
        draw(each)
    return to_png(figure)


def one_by_one(draw: Callable[[list[Axes]], None], count: int) -> list[bytes]:
    """A PNG of each panel, small enough for a phone to show its text, and sharp on a dense screen."""
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(panels(size=(4.2, 3.2))) for _ in range(count)]
        draw([axes for _, (axes,) in made])
    return [to_png(figure, 2 * _DOTS_AN_INCH) for figure, _ in made]


def to_png(figure: Figure, dots_an_inch: int = _DOTS_AN_INCH) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="png", dpi=dots_an_inch, metadata={"Software": None})
    return buffer.getvalue()
