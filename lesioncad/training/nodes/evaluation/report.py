"""The files that an evaluation writes into its output directory."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lesioncad.atomic_write import write_atomically
from lesioncad.training import froc
from lesioncad.training.froc_plot import plot_froc
from lesioncad.training.nodes.evaluation.metrics import FALSE_POSITIVE_RATES, select_countable, to_froc_inputs
from lesioncad.training.nodes.evaluation.records import ScanRecord

# The key in figures.json of the scans of each origin. An origin also names a FROC plot.
ORIGIN_NAMES = {"real": "real nodes", "grown": "simulated nodes", "pasted": "simulated nodes, second simulator"}
_METHOD_NAMES = {"full": "LesionCAD", "paper": "The paper's method"}
# Seff et al. 2014, on NIH CT Lymph Nodes.
_PUBLISHED_SENSITIVITY = {
    "mediastinum": {"3": 0.631, "6": 0.78, "10": 0.861},
    "abdomen": {"3": 0.578, "6": 0.731, "10": 0.872},
}


@dataclass(frozen=True)
class EvaluationResult:
    metrics: dict[str, Any]  # by group of scans
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by case name
    comparisons: dict[str, Any] = field(default_factory=dict)  # sensitivities, by setting of the paper's method


def write_metrics(output_directory: Path, result: EvaluationResult, subject: dict[str, Any]) -> None:
    """Write figures.json. `subject` says what was measured: a model or a cross-validation."""
    contents = {
        "measured": subject,
        "figures": result.metrics,
        "paper_settings": result.comparisons,
        "published_on_nih": _PUBLISHED_SENSITIVITY,
        "skipped_cases": len(result.skipped),
    }
    with write_atomically(output_directory / "figures.json") as temporary_path:
        temporary_path.write_text(json.dumps(contents, indent=1), encoding="utf-8")


def write_froc_plots(output_directory: Path, records: Mapping[str, Sequence[ScanRecord]]) -> None:
    """Write a plot for each origin in `records`, and delete an earlier run's plots of the other origins."""
    for origin, name in ORIGIN_NAMES.items():
        countable = select_countable(records.get(origin, []))
        methods = [method for method in _METHOD_NAMES if countable and method in countable[0]["detections"]]
        curves = {_METHOD_NAMES[method]: to_froc_inputs(countable, method) for method in methods}
        write_froc_plot(output_directory / f"froc-{origin}.png", curves, f"Enlarged {name}")


def write_froc_plot(path: Path, curves: Mapping[str, Sequence[froc.ImageDetections]], title: str) -> None:
    """Without `curves`, delete `path`, so that an earlier run's plot is not taken for this one's."""
    if curves:
        plot_froc(path, curves, title=title, max_rate=max(FALSE_POSITIVE_RATES), unit="a scan")
    else:
        path.unlink(missing_ok=True)
