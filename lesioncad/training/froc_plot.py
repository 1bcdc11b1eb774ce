"""FROC curves as an image."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.training.froc import ImageDetections, compute_sensitivity, compute_sensitivity_interval


def plot_froc(
    path: StrPath,
    curves: Mapping[str, Sequence[ImageDetections]],
    *,
    title: str,
    max_rate: float,
    unit: str = "an image",
) -> None:
    """One curve a name, each in its 95% band by patient. The format follows the path's suffix."""
    figure = Figure(figsize=(6.4, 4.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    rates = np.linspace(0, max_rate, 161)
    for name, images in curves.items():
        (line,) = axes.plot(rates, compute_sensitivity(images, rates), label=name)
        axes.fill_between(
            rates, *compute_sensitivity_interval(images, rates), color=line.get_color(), alpha=0.15, linewidth=0
        )
    axes.set(xlim=(0, max_rate), ylim=(0, 1.01), xlabel=f"False positives {unit}", ylabel="Lesions found")
    axes.set_title(title, parse_math=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    for text in axes.legend(axes.lines, list(curves), loc="lower right").get_texts():
        text.set_parse_math(False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
