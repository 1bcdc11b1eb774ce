"""The paper's two plots of the number of clusters and of their sizes against the threshold."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from lesioncad.export.html_rendering import encode_data_url
from lesioncad.mammo.tile_clustering import TileClustering

_RANK_COLORS = {"1st": "#14507a", "2nd": "#d9822b", "3rd": "#3a9d6e"}


def render_stability_plots(clustering: TileClustering, theta: float) -> str:
    """Return the plots, with a line at `theta`, as the data URL of an SVG image."""
    figure = Figure(figsize=(9, 2.9))
    figure.subplots_adjust(left=0.09, right=0.99, wspace=0.25, bottom=0.17, top=0.9)
    _draw_plots(figure, clustering)
    for axes in figure.axes:
        axes.axvline(theta, color="#b3261e", linestyle="--", linewidth=1)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return encode_data_url(file.getvalue(), "image/svg+xml")


def rasterize_stability_plots(clustering: TileClustering) -> tuple[np.ndarray, np.ndarray]:
    """Return the plots at the panel's size as RGBA, and each plot's left, top, right and bottom pixel as (2, 4).

    The panel draws the threshold line itself, so that moving the slider needs no call to the worker.
    """
    with rc_context({"font.size": 7, "axes.titlesize": 7.5, "axes.labelpad": 1, "lines.linewidth": 1.2}):
        figure = Figure(figsize=(4, 1.45), dpi=100)
        figure.subplots_adjust(left=0.12, right=0.98, wspace=0.36, bottom=0.23, top=0.87)
        _draw_plots(figure, clustering)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    rgba = np.array(canvas.buffer_rgba())
    boxes = [(axes.bbox.x0, len(rgba) - axes.bbox.y1, axes.bbox.x1, len(rgba) - axes.bbox.y0) for axes in figure.axes]
    return rgba, np.round(boxes).astype(int)


def _draw_plots(figure: Figure, clustering: TileClustering) -> None:
    thetas, counts, largest_sizes = clustering.stability()
    count_axes, size_axes = figure.subplots(1, 2)
    count_axes.plot(thetas, counts, color=_RANK_COLORS["1st"])
    count_axes.set(title="Number of clusters", ylabel="Clusters")
    for sizes, (rank, color) in zip(largest_sizes.T, _RANK_COLORS.items(), strict=True):
        size_axes.plot(thetas, sizes, label=rank, color=color)
    size_axes.set(title="Sizes of the largest clusters", ylabel="Tiles")
    size_axes.legend(frameon=False, loc="upper right")
    for axes in figure.axes:
        axes.set(xlabel="Threshold θ", yscale="log", xlim=clustering.theta_range)
        # Plain numbers and no minor ticks, because typesetting powers of ten dominates the rendering time.
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if clustering.plateau:
            axes.axvspan(*clustering.plateau, color=_RANK_COLORS["3rd"], alpha=0.12, linewidth=0)
