"""Queries of the rendered views and of the panel's state."""

import json
import subprocess
import sys

import numpy as np

from lesioncad.findings.json_file import finding_to_dict
from lesioncad.scene import volumes
from lesioncad.scene.style import STATUS_COLORS
from Testing.host.ui_driver import TIMEOUT_S


def show_image(host, image, name="CT"):
    return host.show_volume(volumes.add_volume(host.scene, image, name))


def count_status_pixels(driver, view, status):
    """Return the number of pixels of `view` that have the color of `status`."""
    return int((np.abs(driver.grab_pixels(view) - np.multiply(STATUS_COLORS[status], 255)).max(2) < 12).sum())


def get_selected_finding(driver):
    (row,) = driver.panel.controller.selected_rows
    return row.finding


def get_listed_findings(driver):
    return [row.finding for row in driver.panel.controller.rows]


def list_shown_volumes():
    """Return the name of the volume in each view of the layout."""
    from lesioncad.panel import views  # it needs the host's `qt`

    return [view.volume.GetName() for view in views.get_layout_views()]


def read_timeline(driver):
    """Return the cells of the table of time points, by the title of their row."""
    rows = (list(row.values()) for row in driver.read_table(driver.module_ui.timelineTable))
    return {title: cells for title, *cells in rows}


def dump_review(driver):
    """Return everything that a reopened scene must restore, as JSON values."""
    reviews = [
        [
            review.volume.GetName(),
            [finding_to_dict(finding) for finding in (*review.state.findings, *review.state.below_threshold_findings)],
        ]
        for review in driver.panel.controller.reviews
    ]
    labels = [driver.ui.statusLabel.text, driver.ui.sensitivityLabel.text]
    if hasattr(driver.module_ui, "timelineTable") and driver.module_ui.timelineTable.visible:
        labels += [read_timeline(driver), driver.module_ui.responseLabel.text]
        labels += list_shown_volumes()
    return json.loads(json.dumps({"table": driver.read_table(), "labels": labels, "reviews": reviews}))


def dump_review_in_subprocess(module, scene):
    """Return `dump_review` of `scene` twice: loaded before the module is opened, and while it is open."""
    command = [sys.executable, "-m", "Testing.panels.dump_saved_scene", module, str(scene)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
