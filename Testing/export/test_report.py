import base64
import html
import io
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage as ndi

import lesioncad
from lesioncad.export.ct_key_images import render_ct_key_images
from lesioncad.export.key_image import ViewPlane
from lesioncad.export.mammogram_key_images import MammogramKeyImages
from lesioncad.export.report import write_report
from lesioncad.mammo.scores import format_calcification_note
from lesioncad.models.card import ModelCard
from lesioncad.review.edits import replace_caliper
from Testing.export.phantoms import create_ct_with_nodes
from Testing.mammo.breast_phantom import create_breast_phantom, get_pixel_positions_mm

MARKUP_TEXT = '<script>alert("x")</script> {{ 7 * 7 }} & Müller'


def decode_pixels(key_image):
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(key_image.url.partition(",")[2]))))


def read_visible_text(path):
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", path.read_text(encoding="utf-8")).split()))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_the_three_planes_show_the_node_under_its_contour_whatever_the_axis_order(order):
    ct, (node,) = create_ct_with_nodes(((10, 0, 0), (12, 6, 9), {}))
    ct.array[:, :, :20] = 240  # bright on the patient's right
    matrix = ct.ijk_to_ras[:, [*(2 - axis for axis in order[::-1]), 3]]
    _, *planes = render_ct_key_images(lesioncad.Image(ct.array.transpose(order), matrix), node)
    for key_image, size_mm in zip(planes, [(24, 12), (24, 18), (12, 18)], strict=True):
        contour = np.concatenate(key_image.contours[0])
        gray = decode_pixels(key_image)
        node_mm = np.argwhere(np.abs(gray - 140.0) < 15)[:, ::-1] * key_image.size_mm[0] / len(gray)
        assert np.ptp(contour, axis=0) == pytest.approx(size_mm, abs=1.1)
        assert np.median(node_mm, axis=0) == pytest.approx(contour.mean(0), abs=1.5)
    assert decode_pixels(planes[0])[160, 40] > 240 > decode_pixels(planes[0])[160, -40]
    lengths = {axis: np.hypot(x2 - x1, y2 - y1) for axis, (x1, y1, x2, y2) in planes[0].calipers}
    assert lengths == pytest.approx({"long": node.long_axis_mm, "short": node.short_axis_mm})


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    ct, findings = create_ct_with_nodes(
        ((20, 0, 0), (10, 8, 8), {"status": "accepted", "is_target": True, "note": MARKUP_TEXT, "station": "4R"}),
        ((0, 15, 0), (4, 4, 4), {"status": "rejected", "note": "a vessel"}),
        ((-20, 0, 0), (8, 6, 6), {}),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    card = ModelCard("nodes", "Test model", "Trained on phantoms.", 0.5)
    write_report(path, ct, findings, name=MARKUP_TEXT, cards=[card])
    return path


def test_the_report_has_the_recist_table(report_path):
    text = read_visible_text(report_path)
    assert re.search(
        r"1 4R 16 mm 20 mm measurable target 2\.\d\d ml 60 HU 0.75 accepted 3 12 mm 16 mm non-target", text
    )
    assert "16 mm nodal sum" in text


def test_the_report_describes_the_model(report_path):
    assert "Trained on phantoms." in read_visible_text(report_path)


def test_a_rejected_finding_is_only_counted(report_path):
    text = read_visible_text(report_path)
    assert "1 rejected" in text and "a vessel" not in text


def test_user_text_is_escaped(report_path):
    assert read_visible_text(report_path).count(MARKUP_TEXT) == 3
    assert "<script" not in report_path.read_text("utf-8")


def test_the_report_has_no_external_link(report_path):
    links = re.findall(r'(?:href|src)="([^"]*)', report_path.read_text("utf-8"))
    assert links and all(link.startswith(("data:", "#")) for link in links)


@pytest.mark.parametrize(("station", "expected"), [("", "1 Aortocaval (suggested) 12 mm"), ("4R", "1 4R 12 mm")])
def test_a_suggested_station_is_shown_until_the_reader_enters_one(tmp_path, station, expected):
    ct, (node,) = create_ct_with_nodes(((-20, 0, 0), (8, 6, 6), {"station": station}))
    write_report(tmp_path / "report.html", ct, [replace(node, suggested_station="Aortocaval")])
    assert expected in read_visible_text(tmp_path / "report.html")


@pytest.mark.parametrize("suspicion", [None, 0.42])
def test_suspicion_has_a_column_only_where_present(tmp_path, suspicion):
    mammogram = create_breast_phantom(0.4)
    y_mm, x_mm = get_pixel_positions_mm(mammogram)
    mask = mammogram.with_array([np.hypot(y_mm - 45, x_mm - 30) < 8])
    mass = lesioncad.Finding.from_mask("mass", 0.9, mammogram, mask, suspicion=suspicion)
    write_report(tmp_path / "report.html", mammogram, [mass])
    text = read_visible_text(tmp_path / "report.html")
    assert ("Suspicion" in text, "0.90 0.42" in text) == (suspicion is not None,) * 2


def test_the_sum_takes_a_nodes_short_axis_and_another_lesions_long_axis(tmp_path):
    target = {"is_target": True, "organ": "liver"}
    ct, (node, other) = create_ct_with_nodes(((20, 0, 0), (10, 8, 8), target), ((-20, 0, 0), (12, 6, 6), target))
    write_report(tmp_path / "report.html", ct, [node, replace(other, kind="lesion")])
    text = read_visible_text(tmp_path / "report.html")
    assert "40 mm sum of diameters" in text and "2 lesion, liver 12 mm 24 mm measurable" in text


def test_findings_beyond_the_limit_get_a_thumbnail_but_a_target_never_does(tmp_path):
    ct, (node, target) = create_ct_with_nodes(
        ((-20, 0, 0), (8, 6, 6), {}), ((20, 0, 0), (10, 8, 8), {"is_target": True})
    )
    write_report(tmp_path / "report.html", ct, [node] * 22 + [target])
    articles = re.findall(
        r'<article id="finding-(\d+)">(.*?)</article>', (tmp_path / "report.html").read_text("utf-8"), re.S
    )
    image_counts = {int(number): article.count("<image") for number, article in articles}
    assert image_counts == dict.fromkeys([*range(1, 20), 23], 4) | dict.fromkeys([20, 21, 22], 1)


@pytest.mark.parametrize("seed", range(12))
def test_a_view_samples_the_image_as_scipy_does(seed):
    rng = np.random.default_rng(seed)
    image = lesioncad.Image(rng.integers(0, 99, rng.integers(1, 9, 3)), np.diag([*rng.uniform(0.5, 2, 3), 1]))
    axes = rng.permutation(np.eye(3))[:2] * rng.choice([-1, 1], (2, 1))
    center = image.get_corners().mean(0) + rng.normal(0, 1 if seed % 3 else 8, 3)
    actual = ViewPlane(center, axes, (12, 8)).sample_image(image, 24, fill_value=-50)
    x_mm, y_mm = np.meshgrid(np.arange(24) / 2 - 5.75, np.arange(16) / 2 - 3.75)
    kji = image.to_ijk(center + x_mm[..., None] * axes[0] + y_mm[..., None] * axes[1]).transpose(2, 0, 1)[::-1]
    expected = ndi.map_coordinates(image.array, kji, float, order=1, mode="grid-constant", cval=-50)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_an_empty_report_does_not_call_the_scan_normal(tmp_path):
    write_report(tmp_path / "report.html", *create_ct_with_nodes())
    assert "Nothing is marked. That does not mean that the image is normal." in read_visible_text(
        tmp_path / "report.html"
    )


def test_a_label_beside_the_breast_is_not_in_the_report(sample_mammogram):
    mammogram = lesioncad.Image(sample_mammogram.array[:, ::8, ::8].copy(), np.diag([-0.4, -0.4, 1, 1]))
    mammogram.array[0, 30:50, -60:-20] = mammogram.array.max()
    gray = decode_pixels(MammogramKeyImages(mammogram).render_overview([]))
    assert gray[:150, -130:].max() < 10 and gray.max() > 240


def test_a_close_up_near_the_skin_leaves_out_the_label_and_keeps_the_finding():
    mammogram = create_breast_phantom(0.4)
    y_mm, x_mm = get_pixel_positions_mm(mammogram)
    mammogram.array[0][(abs(y_mm - 45) < 4) & (abs(x_mm - 71) < 3)] = 3000
    mass = lesioncad.Finding.from_mask(
        "mass", 1, mammogram, mammogram.with_array([np.hypot(y_mm - 45, x_mm - 44) < 20])
    )
    gray = decode_pixels(MammogramKeyImages(mammogram).render_close_ups(mass)[0])
    assert gray[:, -70:].max() < 10 and gray[260:300, 260:300].min() > 100


def test_a_report_says_once_where_calcifications_were_not_searched_for(tmp_path):
    mammogram, card = create_breast_phantom(0.4), ModelCard("masses", "Test model", "Trained on phantoms.", 0.5)
    for notes in ([], [format_calcification_note(mammogram)]):
        write_report(tmp_path / "report.html", mammogram, [], cards=[card], notes=notes)
        assert read_visible_text(tmp_path / "report.html").count("Calcifications were not searched for") == 1


def test_the_report_names_a_finding_whose_short_axis_is_the_longer_unless_it_is_rejected(tmp_path):
    ct, nodes = create_ct_with_nodes(((20, 0, 0), (8, 6, 6), {}), ((-20, 0, 0), (8, 6, 6), {"status": "rejected"}))
    dragged = [replace_caliper(node, "short", ((node.ras[0], -10, 0), (node.ras[0], 10, 0))) for node in nodes]
    write_report(tmp_path / "report.html", ct, dragged)
    assert re.findall(r"Check finding (\d): its short axis is longer", read_visible_text(tmp_path / "report.html")) == [
        "1"
    ]


def test_a_mammogram_that_is_rotated_in_space_is_shown_whole():
    mammogram, rotation = create_breast_phantom(0.4), np.eye(4)
    rotation[:2, :2] = np.array([[3**0.5, -1], [1, 3**0.5]]) / 2
    rotated = lesioncad.Image(mammogram.array, rotation @ mammogram.ijk_to_ras)
    expected, actual = (
        decode_pixels(MammogramKeyImages(image).render_overview([])).astype(int) for image in (mammogram, rotated)
    )
    assert np.abs(actual - expected).mean() < 1


def test_svg_shapes_are_unfilled_without_the_style_sheet(tmp_path):
    write_report(tmp_path / "report.html", *create_ct_with_nodes(((20, 0, 0), (8, 6, 6), {})))
    shapes = re.findall(r"<(?:path|rect) [^>]*>", (tmp_path / "report.html").read_text("utf-8"))
    assert len(shapes) >= 6
    assert [shape for shape in shapes if not re.search(r'fill="none" stroke="#\w+"', shape)] == []
