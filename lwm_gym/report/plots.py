"""Plots. Agents' names are never drawn: the page sets them as text, so that they wrap and follow its theme."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, ClassVar, NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.intervals import Estimate
from ..evaluation.statistics import STANDING_STILL

# Each has a contrast of 3 to 1 or more on both the light and the dark page.
_COLOURS = ("#2f7ed8", "#d96c06", "#1f9d55", "#d6409f", "#8f63e0", "#a38b00", "#0f9aa8", "#e0433d", "#a5714e")
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼"}  # matplotlib's name, and the same shape as text
_GREY = "#868c96"
_INCHES = (3.7, 2.9)  # a phone's width, so that the text is never scaled far down
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), _GREY),
}


class Look(NamedTuple):
    """How one agent is drawn in every plot of a page."""

    colour: str
    marker: str

    @property
    def symbol(self) -> str:
        """The marker, for a legend."""
        return _MARKERS[self.marker]


@dataclass(frozen=True)
class Bars:
    """A bar and its interval for each name, shown shortest first. Values are not negative."""

    kind: ClassVar[str] = "bars"
    caption: str
    series: Mapping[str, Estimate]

    def percent(self, value: float) -> float:
        """Where `value` lies along the axis, which runs from zero to the highest bound."""
        end = max(max(estimate.value, estimate.high or 0) for estimate in self.series.values())
        return round(100 * value / (end or 1), 2)


@dataclass(frozen=True)
class Lines:
    """A line and its interval's band for each name, with an estimate at every `x`."""

    kind: ClassVar[str] = "lines"
    caption: str
    series: Mapping[str, Sequence[Estimate]]
    x: Sequence[float]
    x_label: str
    y_label: str

    def svg(self, looks: Mapping[str, Look]) -> str:
        """An <svg> element, with no legend."""
        with style.context(["default", _STYLE]):  # whatever the user's matplotlibrc says
            figure = Figure(_INCHES, layout="constrained")
            axes = figure.subplots()
            for name, estimates in self.series.items():
                value, low, high = np.array(estimates, float).T  # a missing bound is NaN, which is not drawn
                axes.plot(self.x, value, color=looks[name].colour, marker=looks[name].marker, markersize=4)
                axes.fill_between(self.x, low, high, color=looks[name].colour, alpha=0.12, linewidth=0)
            axes.set(xlabel=self.x_label, ylabel=self.y_label)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=all(isinstance(x, int) for x in self.x)))
            text = io.StringIO()
            figure.savefig(text, format="svg", transparent=True, metadata={"Date": None})
        return "".join(text.getvalue().partition("<svg")[1:])


def choose_looks(plots: Sequence[Bars | Lines]) -> dict[str, Look]:
    """A look for each name in a page's plots. Lines choose first, because only their look tells them apart."""
    lines_first = sorted(plots, key=lambda plot: isinstance(plot, Bars))
    names = dict.fromkeys(name for plot in lines_first for name in plot.series)
    looks = map(Look, cycle(_COLOURS), cycle(_MARKERS))
    return {name: Look(_GREY, "o") if name.lower() == STANDING_STILL else next(looks) for name in names}
