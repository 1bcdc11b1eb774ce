"""The paper's visualization of the SVM's weights."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lesioncad.atomic_write import write_atomically
from lesioncad.nodes.paper.hog import FEATURES_PER_CELL
from lesioncad.nodes.paper.view_classifier import REGIONS, ViewClassifier


def plot_svm_weights(path: Path, classifier: ViewClassifier) -> None:
    """Draw a line for each edge direction of each HOG cell: red for a positive weight, blue for a negative one."""
    cell_count = classifier.cell_count
    names = ["both regions"] if np.array_equal(*classifier.svm) else REGIONS
    figure = Figure(figsize=(4.2 * len(names), 4.4), dpi=130, layout="constrained")
    angle = np.pi * np.arange(9) / 9
    half_line = 0.45 * np.column_stack([-np.sin(angle), np.cos(angle)])  # an edge is perpendicular to its gradient
    centers = np.indices((cell_count, cell_count))[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
    lines = np.stack([centers - half_line, centers + half_line], 2).reshape(-1, 2, 2)
    for axes, name, svm in zip(figure.subplots(1, len(names), squeeze=False)[0], names, classifier.svm, strict=False):
        weights = svm[:-1].reshape(-1, FEATURES_PER_CELL)
        edge_weights = ((weights[:, :9] + weights[:, 9:18]) / 2 + weights[:, 18:27]).ravel()
        edge_weights /= np.abs(edge_weights).max()
        colors = [(0.8, 0.1, 0.1, value) if value > 0 else (0.1, 0.3, 0.8, -value) for value in edge_weights]
        axes.add_collection(LineCollection(list(lines), colors=colors, linewidths=2))
        axes.set(xlim=(-0.5, cell_count - 0.5), ylim=(cell_count - 0.5, -0.5), aspect=1, xticks=[], yticks=[])
        axes.set_title(f"SVM weights, {name}")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
