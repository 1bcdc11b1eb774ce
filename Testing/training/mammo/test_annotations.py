"""Masks and tables as people save them give the clean files' masses, or a message."""

import numpy as np
import PIL.Image
import pytest

from lesioncad import InputError
from lesioncad.training.mammo.dataset import find_cases

ROWS, COLUMNS = np.indices((240, 160))
DISTANCE = np.hypot(ROWS - 121.5, COLUMNS - 61.5)
MASS = DISTANCE < 24  # 12 mm wide
MASSES_HEADER = "file,label,left,top,width,height,outline_usable\n"


def paint_mask(inside, outside):
    return PIL.Image.fromarray(np.where(MASS[..., None], inside, outside).astype(np.uint8).squeeze())


@pytest.fixture
def read_case(tmp_path):
    def write_and_read_case(mask=None, suffix=".png", name="ann_CC", **tables):
        image = PIL.Image.fromarray((150 * (np.hypot(ROWS - 120, COLUMNS) < 110) + 50 * MASS).astype(np.uint8))
        for content, path in ((image, f"images/{name}.png"), (mask or paint_mask(255, 0), f"masks/{name}{suffix}")):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            content.save(tmp_path / path)
        for table, text in tables.items():
            (tmp_path / f"{table}.csv").write_text(text)
        (files,) = find_cases(tmp_path, 0.25)
        return files, files.read_case()

    return write_and_read_case


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (paint_mask(1, 0), ".png"),
        (paint_mask((255, 0, 0), (0, 0, 0)), ".jpg"),
        (paint_mask((0, 0, 0, 255), (0, 0, 0, 0)), ".png"),
        (paint_mask((255, 255, 255, 255), (255, 255, 255, 0)), ".png"),
        (paint_mask((255, 255, 0, 90), (0, 0, 0, 0)), ".png"),
        (paint_mask((255, 255, 255, 255), (0, 0, 0, 255)), ".png"),
        (paint_mask((255, 255, 255, 0), (0, 0, 0, 0)), ".png"),
        (paint_mask(255, 0).reduce(4).resize((160, 240), PIL.Image.Resampling.LANCZOS), ".png"),
        (paint_mask(255, 0).reduce(4).resize((160, 240)), ".png"),
        (
            PIL.Image.fromarray(
                255 * (np.hypot(*np.indices((480, 320)) - [[[243]], [[123]]]) < 48).astype(np.uint8)
            ).reduce(2),
            ".png",
        ),
        (paint_mask((255, 255, 255), (0, 0, 0)).quantize(), ".png"),
    ],
    ids=[
        "ones",
        "red JPEG",
        "black on a sheet",
        "white on a sheet",
        "translucent",
        "opaque",
        "unused alpha",
        "ringing",
        "enlarged",
        "halved",
        "palette",
    ],
)
def test_every_form_of_a_mask_gives_the_same_mass(read_case, mask, suffix):
    _, case = read_case(mask, suffix)
    assert [mass.diameter_mm for mass in case.select_lesions("mass")] == pytest.approx([12], abs=0.2)
    assert not case.compute_ignored_mask("mass").any()


def paint_two_masses(first, second):
    air = np.zeros_like(first)
    return PIL.Image.fromarray(np.asarray(paint_mask(first, air)) + np.roll(paint_mask(second, air), 70, 0))


def soften_edges(content):
    return content.resize((320, 480), PIL.Image.Resampling.BILINEAR).reduce(2)


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (paint_two_masses((255, 255, 0), (0, 0, 120)), ".jpg"),
        (soften_edges(paint_two_masses(255, 50)), ".png"),
        (paint_two_masses((255, 255, 0, 255), (255, 0, 0, 100)), ".png"),
    ],
    ids=["JPEG", "soft", "translucent"],
)
def test_a_dark_mass_is_kept_beside_a_bright_one(read_case, mask, suffix):
    _, case = read_case(mask, suffix)
    assert [mass.diameter_mm for mass in case.select_lesions("mass")] == pytest.approx([12, 12], abs=0.3)


@pytest.mark.parametrize(
    "mask", [paint_two_masses(255, 255), soften_edges(paint_two_masses(128, 255))], ids=["white", "soft"]
)
def test_listed_masses_that_have_no_labels_of_their_own_are_separated_by_their_boxes(read_case, mask):
    _, case = read_case(mask, masses=f"{MASSES_HEADER}ann_CC.png,255,38,168,48,48,1\nann_CC.png,128,38,98,48,48,1")
    assert np.array_equal([mass.mask for mass in case.select_lesions("mass")], [np.roll(MASS, 70, 0), MASS])


def test_a_label_with_no_row_is_rejected(read_case):
    with pytest.raises(InputError, match="value 2, which is no label"):
        read_case(paint_two_masses(1, 2), masses=f"{MASSES_HEADER}ann_CC.png,1,38,98,48,48,1")


def test_touching_labels_stay_two_masses(read_case):
    _, case = read_case(PIL.Image.fromarray((MASS * np.where(ROWS < 122, 100, 255)).astype(np.uint8)))
    assert [mass.diameter_mm for mass in case.select_lesions("mass")] == pytest.approx([12 / 2**0.5] * 2, abs=0.2)


@pytest.mark.parametrize(
    ("mask", "suffix", "cause"), [(paint_mask(0, 255), ".png", "marks most"), (paint_mask(2, 0), ".jpg", "too faint")]
)
def test_an_ambiguous_mask_is_rejected(read_case, mask, suffix, cause):
    with pytest.raises(InputError, match=cause):
        read_case(mask, suffix)


@pytest.mark.parametrize(
    ("word", "is_usable"), [("TRUE", True), ("1 ", True), ("1.0", True), ("False", False), ("", False)]
)
def test_a_listed_mass_keeps_its_white_outline(read_case, word, is_usable):
    _, case = read_case(masses=f"{MASSES_HEADER}ann_CC.png,1,38,98,48,48,{word}\n,,,,,,\n")
    (mass,) = case.select_lesions("mass")
    assert np.array_equal(mass.mask, MASS) and mass.has_contour == is_usable


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("ann_CC.png,1,38,98,48,48,maybe", "outline_usable of ann_CC.png is 'maybe'"),
        ("ann_CC.png,1,38,98,48,48,1\n,2,0,0,9,9,1", "Line 3 of masses.csv names no file"),
        ("ann_CC.png,1,38,5,98,48,48,1", "Line 2 of masses.csv has more cells"),
    ],
)
def test_a_table_that_would_lose_a_mass_is_rejected(read_case, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_case(masses=MASSES_HEADER + rows)


def test_blank_cells_fall_back_on_the_name_and_the_given_size(read_case):
    files, _ = read_case(name="Test/ann_CC", images="file,patient,mm_per_column,mm_per_row\nTest\\ann_CC.png,,,\n")
    assert (files.patient, files.pixel_mm, files.is_test) == ("ann", 0.25, True)


@pytest.mark.parametrize(
    ("cells", "masses", "is_ignored"),
    [("Normal,,,", 0, False), ("calc ,60,120,24", 0, True), ("SPIC,60,120,24", 1, False)],
)
def test_kinds_of_circles_in_any_case(read_case, cells, masses, is_ignored):
    _, case = read_case(truth=f"file,kind,column,row,radius_px\nimages/ann_CC.png,{cells}\n")
    assert (len(case.select_lesions("mass")), case.compute_ignored_mask("mass").any()) == (masses, is_ignored)


@pytest.mark.parametrize(
    ("box", "cause"), [("100,10,30,30", "touches no box"), ("380,980,480,480", "outside its image")]
)
def test_a_box_that_is_not_where_the_mask_is_is_rejected(read_case, box, cause):
    with pytest.raises(InputError, match=cause):
        read_case(masses=f"{MASSES_HEADER}ann_CC.png,1,{box},1\n")


def test_a_table_finds_a_name_however_its_accents_are_stored(read_case, tmp_path):
    table = "file,patient,mm_per_column,mm_per_row\nMüller_CC.png,7,,\n"
    assert read_case(name="Mu\N{COMBINING DIAERESIS}ller_CC", images=table)[0].patient == "7"
    (tmp_path / "images.csv").write_text(table, "cp1252")
    with pytest.raises(InputError, match="CSV UTF-8"):
        find_cases(tmp_path, 0.25)


@pytest.mark.parametrize(("name", "patient"), [("p1/L_CC", "p1"), ("test/p2/RMLO", "p2"), ("2019/ann_CC", "ann")])
def test_a_directory_is_the_patient_where_files_are_named_by_view(read_case, name, patient):
    assert read_case(name=name)[0].patient == patient


def test_a_mask_that_has_an_ambiguous_orientation_is_rejected(read_case, tmp_path):
    files, _ = read_case()
    exif = PIL.Image.Exif()
    exif[0x0112] = 3
    PIL.Image.open(files.image_path).save(files.image_path.with_suffix(".jpg"), exif=exif)
    files.image_path.unlink()
    with pytest.raises(InputError, match="EXIF"):
        find_cases(tmp_path, 0.25)[0].read_case()
