import numpy as np
import pytest
import slicer
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lesioncad import Image, InputError, measure
from lesioncad.imaging.mammogram import UnknownPixelSizeError
from lesioncad.imaging.masks import contains_point
from lesioncad.review import edits, mask_operations
from lesioncad.review.state import is_user_modified
from lesioncad.scene import LymphNodeCADLogic, MammoChaosSegLogic, volumes
from Testing.scene.phantoms import (
    SPHERES,
    create_review,
    create_small_ct,
    create_warp,
    get_segment_mask,
    set_parent_transform,
)

RIGID_TRANSFORM = np.vstack([np.c_[Rotation.from_euler("z", 35, degrees=True).as_matrix(), (40, -7, 12)], (0, 0, 0, 1)])
WARPS = {
    "gantry tilt": lambda ras: ras[..., 2:] * (0, 0.3, 0),
    "uneven slices": lambda ras: np.maximum(ras[..., 2:] - 24, 0) * (0, 0, 0.5),
    "bend": lambda ras: (3, 0, 0) * np.sin(ras[..., 1:2] / 15) + (0, 0, 2) * np.cos(ras[..., :1] / 20),
}


def load_world_image(ct, transform):
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    volume = volumes.add_volume(logic.scene, ct, "CT")
    set_parent_transform(volume, transform)
    return logic.get_review(volume).image.load()


def compute_sphere_centers(image):
    labels, count = ndimage.label(image.array > -25)
    centers = ndimage.center_of_mass(labels > 0, labels, range(1, count + 1))
    return image.to_ras(np.array(centers)[:, ::-1])


def test_linear_transform_changes_only_the_matrix():
    ct = create_small_ct()
    image = load_world_image(ct, RIGID_TRANSFORM)
    assert np.array_equal(image.array, ct.array)
    assert image.ijk_to_ras == pytest.approx(RIGID_TRANSFORM @ ct.ijk_to_ras)


@pytest.mark.parametrize("name", WARPS)
def test_warped_image_has_the_anatomy_at_its_world_position(name):
    ct, centers = create_small_ct(), np.array(list(SPHERES))
    image = load_world_image(ct, create_warp(ct, WARPS[name]))
    assert compute_sphere_centers(image) == pytest.approx(centers + WARPS[name](centers), abs=0.6)


def test_gantry_tilt_changes_no_voxel():
    ct = create_small_ct()
    assert np.array_equal(load_world_image(ct, create_warp(ct, WARPS["gantry tilt"])).array, ct.array)


def test_measurements_are_in_world_coordinates():
    ct = create_small_ct()
    image = load_world_image(
        ct, create_warp(ct, lambda ras: (0.5, 0, 0) * ras + (0, 0, 0.3) * np.sin(ras[..., :1] / 9))
    )
    labels, _ = ndimage.label(image.array > -25)
    measurement = measure(image, labels == 1)
    assert (measurement.long_axis_mm, measurement.short_axis_mm) == pytest.approx((25, 17), abs=1)


def test_findings_follow_a_linear_transform_and_stay_when_it_is_hardened():
    _, review = create_review()
    original = review.state.get_finding(1)
    expected = (RIGID_TRANSFORM @ (*original.ras, 1))[:3]
    set_parent_transform(review.volume, RIGID_TRANSFORM)
    for _ in range(2):
        finding = review.synchronize_scene().get_finding(1)
        assert finding.ras == pytest.approx(expected)
        assert finding.measurement.volume_mm3 == pytest.approx(original.measurement.volume_mm3)
        assert contains_point(get_segment_mask(review, 1), expected)
        assert not finding.review.long_axis_dragged
        review.volume.HardenTransform()


def test_findings_follow_a_warp_and_stay_when_it_is_hardened():
    _, review = create_review()
    set_parent_transform(review.volume, create_warp(review.image.load(), WARPS["bend"]))
    centers = np.array(list(SPHERES))
    for _ in range(2):
        positions = np.array([finding.ras for finding in review.synchronize_scene().findings])
        assert positions == pytest.approx(centers + WARPS["bend"](centers), abs=1.3)
        review.volume.HardenTransform()


def test_warped_mammogram_has_one_slice():
    _, rows, columns = np.indices((1, 200, 150))
    mammogram = Image(
        100 + 900 * (np.hypot(rows - 100, columns - 60) < 12).astype(np.int16), np.diag([-0.4, -0.4, 1, 1])
    )
    logic = MammoChaosSegLogic(slicer.vtkMRMLScene())
    volume = volumes.add_volume(logic.scene, mammogram, "mammogram")
    set_parent_transform(volume, create_warp(mammogram, lambda ras: (3, 0, 0) * np.sin(ras[..., 1:2] / 30)))
    image = logic.get_review(volume).image.load()
    assert len(image.array) == 1
    center = image.to_ras(np.argwhere(image.array > 550).mean(0)[::-1])
    assert center == pytest.approx((-24 + 3 * np.sin(-40 / 30), -40, 0), abs=0.2)


@pytest.fixture
def unsized_mammogram():
    """A Logic and a volume whose pixel size is unknown."""
    logic = MammoChaosSegLogic(slicer.vtkMRMLScene())
    mammogram = Image(np.tile(np.arange(300, 0, -1, dtype=np.uint16), (1, 400, 1)), np.diag([-1, -1, 1, 1]))
    return logic, volumes.add_volume(logic.scene, mammogram, "mammogram")


def test_unknown_pixel_size_is_reported(unsized_mammogram):
    logic, volume = unsized_mammogram
    with pytest.raises(UnknownPixelSizeError):
        logic.get_mammogram(volume).load()
    assert logic.get_mammogram(volume).needs_pixel_size


def test_pixel_size_in_microns_is_rejected(unsized_mammogram):
    logic, volume = unsized_mammogram
    with pytest.raises(InputError):
        logic.set_pixel_size(volume, 50)


def test_new_pixel_size_remeasures_the_findings(unsized_mammogram):
    logic, volume = unsized_mammogram
    logic.set_pixel_size(volume, 0.1)
    review = logic.get_review(volume)
    image = review.image.load()
    mask = mask_operations.rasterize_stroke(image, [(-10, -20, 0)], 5)
    review.apply_state(review.state.add_finding(edits.create_manual_finding("mass", image, mask)))
    logic.set_pixel_size(volume, 0.2)
    (finding,) = logic.findings(volume)
    assert finding.long_axis_mm == pytest.approx(20, abs=0.3)
    assert finding.ras == pytest.approx((-20, -40, 0))
    assert volume.GetSpacing() == pytest.approx((0.2, 0.2, 1))


def test_hardening_a_transform_of_the_whole_folder_is_not_an_edit():
    _, review = create_review()
    transform_node = set_parent_transform(review.volume, RIGID_TRANSFORM)
    for node in (review.volume, *review.nodes.list_nodes()[1:]):
        node.SetAndObserveTransformNodeID(transform_node.GetID())
        node.HardenTransform()
    findings = review.synchronize_scene().findings
    assert len(findings) == 2 and not any(map(is_user_modified, findings))
