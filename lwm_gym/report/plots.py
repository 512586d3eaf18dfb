"""Plots, as PNG files in memory."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from ..evaluation.statistics import Estimate

# Users' names stay text, even with dollar signs in them.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "figure.dpi": 110}


def png(picture: Image.Image | Figure) -> bytes:
    data = io.BytesIO()
    (picture.savefig if isinstance(picture, Figure) else picture.save)(data, format="png")
    return data.getvalue()


def _unpack(estimates: Sequence[Estimate]) -> np.ndarray:
    """(3, N): values, lows and highs. A missing bound is NaN, which is not drawn."""
    return np.array(estimates, float).T


@rc_context(_STYLE)
def bars(estimates: Sequence[tuple[str, Estimate]], label: str) -> bytes:
    figure = Figure((8, 1 + 0.3 * len(estimates)), layout="constrained")
    axes, (value, low, high) = figure.subplots(), _unpack([estimate for _, estimate in estimates])
    axes.barh(range(len(value)), value, xerr=np.abs([value - low, high - value]), color="#7aa6d6", ecolor="#333")
    axes.set_yticks(range(len(value)), [name[:60] for name, _ in estimates])
    axes.set(xlabel=label, ylim=(len(value) - 0.4, -0.6))
    return png(figure)


@rc_context(_STYLE)
def lines(x_label: str, x: Sequence[float], panels: Mapping[str, Mapping[str, Sequence[Estimate]]]) -> bytes:
    """A panel for each y label, with a line and its band for each name."""
    figure = Figure((1.5 + 5 * len(panels), 3.8), layout="constrained")
    for axes, (y_label, series) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for name, estimates in series.items():
            value, low, high = _unpack(estimates)
            (line,) = axes.plot(x, value, marker="o", markersize=3, label=name)
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
        axes.set(xlabel=x_label, ylabel=y_label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return png(figure)
