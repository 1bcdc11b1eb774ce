"""Every encoding of one mammogram gives the same pixels and pixel size."""

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy import ndimage as ndi

from lesioncad import Image, read_mammogram
from lesioncad.errors import GeometryError, InvalidArgumentError
from lesioncad.imaging.dicom.mammogram_metadata import parse_side_and_view
from lesioncad.imaging.mammogram import UnknownPixelSizeError
from lesioncad.imaging.volume_conversion import convert_mammogram_volume
from Testing.imaging.writers import create_mammogram_dataset, create_sequence_item, run_tool, save_dataset, save_volume

FOR_PROCESSING_CLASS = uid.DigitalMammographyXRayImageStorageForProcessing


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(pixels, *sop_class, pixel_mm=None, **attributes):
        return read_mammogram(
            save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(pixels, *sop_class, **attributes)), pixel_mm
        )

    return write_and_read


def assert_affinely_equal(image, film, levels=2):
    """Assert that `image` equals `film` to within `levels`, after matching their intensity ranges."""
    presented = image.array[0].astype(float)
    rescaled = (presented - presented.min()) / np.ptp(presented) * np.ptp(film) + film.min()
    assert np.quantile(np.abs(rescaled - film), 0.999) <= levels


def test_sample_matches_pydicom(sample_mammogram, sample_mammogram_paths):
    path = sample_mammogram_paths["malignant_L_CC"]
    assert np.array_equal(sample_mammogram.array[0], pydicom.dcmread(path).pixel_array)


def test_sample_has_a_side_and_a_view(sample_mammogram):
    assert (sample_mammogram.source.side, sample_mammogram.source.view) == ("L", "CC")


def test_sample_has_no_pixel_size(sample_mammogram_paths):
    with pytest.raises(UnknownPixelSizeError, match="--pixel-mm"):
        read_mammogram(sample_mammogram_paths["malignant_L_CC"])


@pytest.mark.parametrize("shape", [None, "INVERSE", "IDENTITY"])
@pytest.mark.parametrize("tool", [None, ("dcmcjpeg", "+e1"), ("dcmcrle",), ("dcmcjpls",)], ids=str)
def test_monochrome1_is_inverted_exactly_once(film, tmp_path, shape, tool):
    attributes = {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": shape, "BitsStored": 12}
    path = save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(4095 - film, **attributes))
    if tool:
        run_tool(*tool, path, path)
    assert np.array_equal(read_mammogram(path).array[0], film)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_bit_depth_is_preserved(round_trip, film, bits):
    pixels = (film.astype(np.uint32) << 4 >> (16 - bits)).astype(np.uint8 if bits == 8 else np.uint16)
    assert np.array_equal(round_trip(pixels, BitsStored=bits).array[0], pixels)


def test_signed_pixels_become_unsigned(round_trip, film):
    assert np.array_equal(round_trip(film.astype(np.int16) - 2048, BitsStored=12).array[0], film)


def test_linear_window_is_not_applied(round_trip, film):
    assert np.array_equal(round_trip(film, WindowCenter=1500, WindowWidth=500).array[0], film)


def test_sigmoid_window_is_applied(round_trip, film):
    presented = 0.05 + 0.9 * film / 4095
    stored = np.rint(30000 + 20000 / 4 * np.log(presented / (1 - presented))).astype(np.uint16)
    image = round_trip(stored, VOILUTFunction="SIGMOID", WindowCenter=[30000, 1], WindowWidth=[20000, 2])
    assert_affinely_equal(image, film)
    assert "sigmoid" in image.source.notes[0]


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_voi_lut_is_applied_before_inversion(round_trip, film, photometric):
    presented = 4095 - film if photometric == "MONOCHROME1" else film
    stored = np.rint(100 + 16000 * np.sqrt(presented / 4095)).astype(np.uint16)
    table = create_sequence_item()
    table.add_new("LUTDescriptor", "US", [16001, 100, 12])
    table.add_new("LUTData", "OW", np.rint(4095 * np.linspace(0, 1, 16001) ** 2).astype("<u2").tobytes())
    assert_affinely_equal(round_trip(stored, VOILUTSequence=[table], PhotometricInterpretation=photometric), film)


def test_corrupt_voi_lut_is_ignored(round_trip, film):
    assert np.array_equal(
        round_trip(film, VOILUTSequence=[create_sequence_item(LUTExplanation="NORMAL")]).array[0], film
    )


@pytest.mark.parametrize("relationship", ["LIN", None])
def test_for_processing_counts_become_attenuation(round_trip, film, relationship):
    counts = np.rint(60000 * np.exp(-2.5 * film / 4095)).astype(np.uint16)
    image = round_trip(
        counts, FOR_PROCESSING_CLASS, PhotometricInterpretation="MONOCHROME1", PixelIntensityRelationship=relationship
    )
    assert_affinely_equal(image, np.minimum(film, np.quantile(film[::4, ::4], 0.9995)), levels=8)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("P3_L_DM_MLO", ("L", "MLO")),
        ("right breast cc", ("R", "CC")),
        ("FINAL_DM_CC", ("", "CC")),
        ("LML", ("L", "ML")),
        ("20586908_6c613a14cc80a859_MG_R_MLO_ANON", ("R", "MLO")),
        ("ML_0012_R_CC", ("R", "CC")),
        ("ML_R_CC", ("R", "CC")),
        ("7_CC_L", ("L", "CC")),
        ("9d30488cc8d14da9907be8f0ff636f72", ("", "")),
        ("12345678CC", ("", "CC")),
        ("CC_R01", ("", "CC")),
        ("Gül_MLO_R", ("R", "MLO")),
        ("Ba\N{COMBINING DIAERESIS}r_CC_L", ("L", "CC")),
        ("Raúl_CC", ("", "CC")),
        ("山田LMLO位", ("L", "MLO")),
        ("Smith_R_CC_L", ("", "CC")),
    ],
)
def test_side_and_view_are_parsed_from_a_name(name, expected):
    assert parse_side_and_view(name) == expected


def test_for_processing_that_is_already_logarithmic_is_only_inverted(round_trip, film):
    image = round_trip(
        4095 - film, FOR_PROCESSING_CLASS, PhotometricInterpretation="MONOCHROME1", PixelIntensityRelationship="LOG"
    )
    assert_affinely_equal(image, film, levels=0.01)


def test_bright_padding_becomes_background(round_trip, film, tmp_path):
    dataset = create_mammogram_dataset(np.where(film == 0, 60000, film).astype(np.uint16))
    dataset.add_new("PixelPaddingValue", "US", 60000)
    assert_affinely_equal(read_mammogram(save_dataset(tmp_path / "1.dcm", dataset)), film, levels=2)


@pytest.mark.parametrize("modality", ["RG", "OT", "MG"])
def test_rgb_secondary_capture_is_read(round_trip, film, modality):
    pixels = (film >> 4).astype(np.uint8)
    attributes = {"Modality": modality, "ImagerPixelSpacing": None, "NominalScannedPixelSpacing": [0.4, 0.4]}
    rgb = np.dstack([pixels] * 3)
    image = round_trip(rgb, uid.SecondaryCaptureImageStorage, PhotometricInterpretation="RGB", **attributes)
    assert np.array_equal(image.array[0], pixels)
    assert image.spacing[0] == 0.4


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"ImagerPixelSpacing": [0.1, 0.2]}, (0.2, 0.1)),
        ({"ImagerPixelSpacing": None, "PixelSpacing": [0.07, 0.07]}, (0.07, 0.07)),
        ({"EstimatedRadiographicMagnificationFactor": 1.6}, (0.25, 0.25)),
        ({"DistanceSourceToDetector": 660, "DistanceSourceToPatient": 330}, (0.2, 0.2)),
        ({"PixelSpacing": [0.3, 0.3], "EstimatedRadiographicMagnificationFactor": 1.6}, (0.3, 0.3)),
        ({"PixelSpacing": [0.4, 0.4], "EstimatedRadiographicMagnificationFactor": 1.6}, (0.25, 0.25)),
        ({"PixelSpacing": [1, 1]}, (0.4, 0.4)),
        ({"EstimatedRadiographicMagnificationFactor": 0}, (0.4, 0.4)),
        ({"ImagerPixelSpacing": None, "PixelAspectRatio": [2, 1], "pixel_mm": 0.1}, (0.1, 0.2)),
        ({"pixel_mm": (0.1, 0.3)}, (0.1, 0.3)),
    ],
    ids=str,
)
def test_pixel_size_follows_the_standard(round_trip, film, attributes, expected):
    assert round_trip(film, **attributes).ijk_to_ras == pytest.approx(np.diag([-expected[0], -expected[1], 1, 1]))


@pytest.mark.parametrize("spacing", [None, [1, 1], [0, 0]])
def test_missing_or_default_pixel_size_is_rejected(round_trip, film, spacing):
    with pytest.raises(UnknownPixelSizeError):
        round_trip(film, ImagerPixelSpacing=spacing)


@pytest.mark.parametrize("pixel_mm", [0, -0.1, 50, float("nan"), (0.1, 0.1, 0.1), "fine"])
def test_invalid_pixel_mm_is_rejected(round_trip, film, pixel_mm):
    with pytest.raises((GeometryError, InvalidArgumentError)):
        round_trip(film, pixel_mm=pixel_mm)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_16_bit_raster_is_read_in_either_polarity(film, tmp_path, suffix, is_inverted):
    PIL.Image.fromarray(4095 - film if is_inverted else film).save(path := tmp_path / f"a é RMLO{suffix}")
    image = read_mammogram(path, 0.4)
    assert np.array_equal(image.array[0], film)
    assert (image.source.side, image.source.view, bool(image.source.notes)) == ("R", "MLO", is_inverted)


@pytest.mark.parametrize("variant", ["tight negative", "white frame", "implant"])
def test_raster_polarity_is_independent_of_white_area(tmp_path, variant):
    y, x = np.ogrid[-1:1:400j, 0:1:200j]
    radius = np.hypot(y, x) / 1.08
    presented = ((radius < 1) * (np.random.default_rng(0).integers(130, 200, radius.shape) - 100 * radius)).astype(
        np.uint8
    )
    if variant == "white frame":
        presented = np.pad(presented, 80, constant_values=255)
    elif variant == "implant":
        presented[radius < 0.6] = 255
    PIL.Image.fromarray(255 - presented if variant == "tight negative" else presented).save(tmp_path / "a.png")
    assert np.corrcoef(read_mammogram(tmp_path / "a.png", 0.4).array.ravel(), presented.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("expand", [False, True])
def test_white_padding_of_a_rotated_film_does_not_invert_it(film, tmp_path, expand):
    raster = PIL.Image.fromarray((film >> 4).astype(np.uint8)).rotate(5, expand=expand, fillcolor=255)
    raster.save(tmp_path / "a.png")
    assert np.array_equal(read_mammogram(tmp_path / "a.png", 0.4).array[0], raster)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_grayscale_raster_is_read_in_any_color_mode(film, tmp_path, mode):
    pixels = (film >> 4).astype(np.uint8)
    PIL.Image.fromarray(pixels).convert(mode).save(tmp_path / "1.png")
    assert np.array_equal(read_mammogram(tmp_path / "1.png", 0.4).array[0], pixels)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_rgb_keeps_its_depth(film, tmp_path, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(np.dstack([film] * 3), isVector=True), tmp_path / f"1{suffix}")
    assert np.array_equal(read_mammogram(tmp_path / f"1{suffix}", 0.4).array[0], film)


def test_dpi_is_not_a_pixel_size(film, tmp_path):
    PIL.Image.fromarray((film >> 4).astype(np.uint8)).save(tmp_path / "1.jpg", quality=98, dpi=(144, 144))
    assert np.abs(read_mammogram(tmp_path / "1.jpg", 0.4).array[0] - film / 16).mean() < 1
    with pytest.raises(UnknownPixelSizeError):
        read_mammogram(tmp_path / "1.jpg")
    with pytest.raises(UnknownPixelSizeError):
        convert_mammogram_volume(film[None], np.diag([25.4 / 144, 25.4 / 144, 1, 1]), [tmp_path / "1.jpg"])
    assert convert_mammogram_volume(film[None], np.diag([0.4, 0.4, 1, 1]), [tmp_path / "1.jpg"]).spacing[0] == 0.4


def test_nrrd_spacing_is_the_pixel_size(film, tmp_path):
    image = read_mammogram(save_volume(tmp_path / "1.nrrd", Image(film[None], np.diag([-0.4, -0.3, 1, 1]))))
    assert np.array_equal(image.array[0], film)
    assert image.spacing == pytest.approx((0.4, 0.3, 1))


@pytest.mark.parametrize("was_inverted", [False, True], ids=["by DCMTK", "by GDCM"])
def test_loaded_volume_has_reader_pixels_and_size_at_its_own_origin(film, tmp_path, was_inverted):
    attributes = {"PhotometricInterpretation": "MONOCHROME1", "EstimatedRadiographicMagnificationFactor": 2}
    path = save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(4095 - film, BitsStored=12, **attributes))
    matrix = np.array([[-1, 0, 0, 5], [0, -1, 0, 6], [0, 0, 1, 7], [0, 0, 0, 1]])
    image = convert_mammogram_volume((film if was_inverted else 4095 - film)[None], matrix, [path])
    assert np.array_equal(image.array[0], film)
    assert image.to_ras((10, 20, 0)) == pytest.approx((3, 2, 7))


def test_loaded_rgb_volume_requires_a_spacing_other_than_1_mm(film):
    rgb = np.dstack([film] * 3)[None]
    assert np.array_equal(convert_mammogram_volume(rgb, np.diag([0.4, 0.4, 1, 1])).array[0], film)
    with pytest.raises(UnknownPixelSizeError):
        convert_mammogram_volume(rgb, np.eye(4))


def test_real_films_are_not_inverted(shared_data):
    for path in sorted((shared_data / "mammo" / "mini-mias").glob("*.png"))[::3]:
        assert read_mammogram(path, 0.2).source.notes == ()


@pytest.mark.parametrize(("max_value", "dtype"), [(4095, ">u2"), (127, "u1")])
def test_pgm_keeps_its_values_at_any_depth(tmp_path, max_value, dtype):
    pixels = np.random.default_rng(0).integers(max_value + 1, size=(20, 30))
    (tmp_path / "film.pgm").write_bytes(b"P5 30 20 %d\n" % max_value + pixels.astype(dtype).tobytes())
    np.testing.assert_array_equal(read_mammogram(tmp_path / "film.pgm", 0.1).array[0], pixels)


def test_invalid_identifier_is_not_logged(tmp_path, caplog):
    file = save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(np.arange(400, dtype=np.uint16).reshape(20, 20)))
    file.write_bytes(file.read_bytes().replace(b"2.25.10", b"Doe^Jan"))
    read_mammogram(file)
    assert "Doe" not in caplog.text
    with pytest.warns(UserWarning):
        assert pydicom.dcmread(file).StudyInstanceUID in caplog.text


def erase_rows(pixels):
    pixels = pixels.copy()
    pixels[len(pixels) // 2 :][:60] = 0
    return pixels


@pytest.mark.parametrize("edit", [np.fliplr, erase_rows, lambda pixels: ndi.gaussian_filter(pixels.astype("f"), 2)])
def test_pixels_edited_in_slicer_take_precedence_over_the_file(film, tmp_path, edit):
    path = save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(film, EstimatedRadiographicMagnificationFactor=2))
    image = convert_mammogram_volume(edit(film)[None], np.diag([0.4, 0.4, 1, 1]), [path])
    assert np.array_equal(image.array[0], edit(film))
    assert image.spacing[0] == pytest.approx(0.2)
    assert not image.source.dicom_files and "no longer" in image.source.notes[0]


def test_decoder_rounding_is_not_an_edit(film, tmp_path):
    path = save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(film))
    decoded = film + np.random.default_rng(0).integers(0, 2, film.shape, film.dtype)
    assert convert_mammogram_volume(decoded[None], np.diag([0.4, 0.4, 1, 1]), [path]).source.dicom_files


def test_volume_file_keeps_its_origin_and_aspect_ratio(film, tmp_path):
    matrix = np.array([[-0.4, 0, 0, 50], [0, 0.2, 0, -80], [0, 0, 1, 0], [0, 0, 0, 1]])
    path = save_volume(tmp_path / "1.nii.gz", Image(film[None], matrix))
    assert read_mammogram(path).ijk_to_ras == pytest.approx(matrix)
    assert read_mammogram(path, 0.2).spacing[:2] == pytest.approx((0.2, 0.1))


def test_long_8_bit_voi_lut_is_applied(film, tmp_path):
    table, entries = create_sequence_item(), np.rint(255 * np.linspace(0, 1, 4096) ** 2).astype(int)
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "US", entries.tolist())
    image = read_mammogram(
        save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(film, BitsStored=12, VOILUTSequence=[table]))
    )
    assert np.array_equal(image.array[0], 257 * entries[film])
