"""From saved reviews to a model of one's own in the panel."""

from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from lesioncad import node_at
from lesioncad.cli.app import app
from lesioncad.cli.reviewed_cases import list_reviewed_cases
from lesioncad.findings.review import Review
from lesioncad.models.file import load_model
from lesioncad.scene.saving import write_scene


@pytest.mark.usefixtures("small_node_batches")
def test_saved_reviews_train_a_model_that_the_panel_loads(driver, ct_with_synthetic_nodes, tmp_path):
    ct, nodes = ct_with_synthetic_nodes
    ct = ct.crop(np.s_[:, 130:380, 130:380])
    clicked = [node_at(ct, node.ras) for node in nodes]
    judged = [
        clicked[0],
        replace(clicked[1].with_provenance(origin="detected"), review=Review("accepted")),
        replace(clicked[2].with_provenance(origin="detected"), review=Review("rejected")),
        clicked[3].with_provenance(origin="detected"),
    ]
    directory = tmp_path / "reviews"
    directory.mkdir()
    write_scene(directory / "first.mrb", ct, judged)
    write_scene(directory / "unjudged.mrb", ct.crop(np.s_[:, 50:200, 50:200]), [])
    case = list_reviewed_cases(directory / "first.mrb", "first")[0].load()
    assert np.allclose([node.ras for node in case.nodes], [clicked[0].ras, clicked[1].ras], atol=1)
    assert all(node.is_model_mask for node in case.nodes)
    assert np.allclose(case.negatives, [clicked[2].ras], atol=1)
    assert not case.is_fully_annotated

    model = tmp_path / "ours.npz"
    result = CliRunner().invoke(app, ["train", "nodes", str(directory), "-o", str(model), "--steps", "3"])
    assert result.exit_code == 0, result.output
    assert "Skipped reviews/unjudged.mrb" in result.output
    trained, shipped = (load_model("nodes", path, replace).arrays for path in (model, None))
    assert not any(np.array_equal(trained[name], shipped[name]) for name in ("segmenter", "classifier"))
    assert abs(node_at(ct, nodes[3].ras, model=model).score - clicked[3].score) < 0.1  # two reviews change it little
    assert abs(node_at(ct, nodes[0].ras, model=model).short_axis_mm - clicked[0].short_axis_mm) < 3

    driver.open_module("LymphNodeCAD")
    driver.click_widget(driver.ui.settingsToggle)
    with driver.expect_dialogs(model):
        driver.click_widget(driver.ui.modelButton)
    assert driver.ui.modelLabel.text.startswith("Model: ours. Trained on 2 marked nodes")
