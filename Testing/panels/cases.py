"""Small cases that the panel tests load, and steps that several of them share."""

import numpy as np
import PIL.Image
import pydicom
from pydicom.dataset import FileMetaDataset

from lesioncad.review.state import DetectionRun
from Testing.panels.ui_queries import show_image
from Testing.scene.phantoms import create_small_ct, create_sphere_findings

# The PatientOrientation of each view when it is stored as it is displayed.
ORIENTATIONS = {("R", "CC"): ("P", "L"), ("L", "CC"): ("A", "R"), ("R", "MLO"): ("P", "FL"), ("L", "MLO"): ("A", "FR")}
_OPPOSITE_DIRECTIONS = str.maketrans("APLRHF", "PARLFH")


def create_breast_pixels(side):
    """Return an image in display orientation, with a bright spot above the nipple."""
    rows, columns = np.indices((400, 300))
    pixels = 100 + 1000 * (np.hypot(rows - 200, columns) < 190) + 2000 * (np.hypot(rows - 110, columns - 80) < 20)
    return (pixels if side == "L" else pixels[:, ::-1]).astype(np.uint16)


def write_view(path, side, view, study, encoding="unchanged"):
    pixels, (row_direction, column_direction) = create_breast_pixels(side), ORIENTATIONS[side, view]
    if "mirrored" in encoding:
        pixels, row_direction = pixels[:, ::-1], row_direction.translate(_OPPOSITE_DIRECTIONS)
    if "flipped" in encoding:
        pixels, column_direction = pixels[::-1], column_direction.translate(_OPPOSITE_DIRECTIONS)
    if "transposed" in encoding:
        pixels, row_direction, column_direction = pixels.T, column_direction, row_direction
    dataset = pydicom.Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = pydicom.uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 12)
    dataset.Modality, dataset.ImageLaterality, dataset.ViewPosition = "MG", side, view
    dataset.PatientOrientation = [row_direction, column_direction]
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study, pydicom.uid.generate_uid()
    dataset.ImagerPixelSpacing, dataset.EstimatedRadiographicMagnificationFactor = [0.5, 0.5], 1.25
    dataset.save_as(path, enforce_file_format=True)
    return path


def load_study(host, directory, study="1.2.3"):
    encodings = ("unchanged", "mirrored", "flipped", "mirrored, transposed")
    return [
        host.load_volume(write_view(directory / f"{study}-{index}.dcm", *key, study, encoding), f"{study} {index}")
        for index, (key, encoding) in enumerate(zip(ORIENTATIONS, encodings, strict=True))
    ]


def load_png(host, path):
    PIL.Image.fromarray((create_breast_pixels("L") // 16).astype(np.uint8)).convert("RGB").save(path)
    return host.load_volume(path)


def paint_points(driver, view, *points):
    driver.click_widget(driver.ui.paintButton)
    for point in points:
        driver.click_at(view, point)
    driver.press_key("Esc")
    driver.wait_until_idle()


def open_ct_with_detections(host, driver, findings=None):
    """Open LymphNodeCAD on the phantom CT, with `findings` or its two spheres as unreviewed detections."""
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    review = driver.panel.controller.current_review
    findings = findings or create_sphere_findings(create_small_ct())
    review.apply_state(review.state.replace_detections(findings, DetectionRun("phantom")))
    driver.wait_until_idle()
