"""Discovery and naming of the cases in a directory tree."""

import pickle
import shutil

import numpy as np
import PIL.Image
import pytest

from lesioncad import Image, read_ct, read_mammogram
from lesioncad.errors import AmbiguousInputError, UnsupportedInputError
from lesioncad.imaging.case_discovery import find_cts, find_mammograms
from Testing.imaging.writers import (
    assert_same_in_space,
    create_ct_slices,
    create_mammogram_dataset,
    create_sequence_item,
    reorder_axes,
    save_dataset,
    save_datasets,
    save_volume,
)


def get_names(cases):
    return [case.name for case in cases]


def test_cohort_excludes_scouts_masks_and_outputs(ct, tmp_path):
    scout = create_ct_slices(ct, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesInstanceUID="2.25.3")[:1]
    save_datasets(tmp_path / "a" / "scout", scout)
    save_datasets(tmp_path / "a" / "axial", create_ct_slices(ct))
    shutil.copytree(tmp_path / "a" / "axial", tmp_path / "copy")
    for name in ("b/ct.nii.gz", "b/ct.nrrd", "b/ct_mask.nii.gz", "labelsTr/c.nii.gz", "out/b/x.nrrd", ".trash/d.nii"):
        save_volume(tmp_path / name, ct)
    (tmp_path / "out" / "b" / "findings.json").touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    cases = pickle.loads(pickle.dumps(find_cts(tmp_path)))
    assert get_names(cases) == ["a_axial", "b_ct", "b_ct-2", "copy"]
    for case in cases:
        assert_same_in_space(read_ct(case.files), ct)


def test_mr_case_is_listed_and_rejected_on_reading(ct, tmp_path):
    save_datasets(tmp_path / "a", create_ct_slices(ct))
    save_datasets(tmp_path / "b", create_ct_slices(ct, Modality="MR", StudyInstanceUID="2.25.4"))
    with pytest.raises(UnsupportedInputError, match="MR"):
        read_ct(find_cts(tmp_path)[1].files)


def test_series_split_across_directories_is_one_case(ct, tmp_path):
    slices = create_ct_slices(ct)
    save_datasets(tmp_path / "disc" / "0", slices[:10])
    save_datasets(tmp_path / "disc" / "1", slices[10:])
    (case,) = find_cts(tmp_path)
    assert case.name == "disc"
    assert_same_in_space(read_ct(case.files), ct)


def test_two_studies_in_one_directory_are_two_cases(ct, tmp_path):
    save_datasets(tmp_path / "x", create_ct_slices(ct) + create_ct_slices(ct, StudyInstanceUID="2.25.4"))
    assert [(case.name, len(case.files)) for case in find_cts(tmp_path / "x")] == [("x", 24), ("x-2", 24)]


def test_names_contain_no_full_uid(ct, tmp_path):
    save_datasets(tmp_path / "CT_1.2.840.113619.2.55.3.604688119", create_ct_slices(ct)[:2])
    assert get_names(find_cts(tmp_path)) == ["CT_88119"]


def test_views_are_named_by_side_and_view(film, tmp_path):
    views = [
        {"ImageLaterality": "L", "ViewPosition": "CC"},
        {"Laterality": "L", "PatientOrientation": "MLO"},
        {"ImageLaterality": "R", "ViewCodeSequence": [create_sequence_item(CodeValue="R-10242")]},
        {"SeriesDescription": "R MLO"},
        {"SeriesDescription": "R MLO", "PresentationIntentType": "FOR PROCESSING"},
    ]
    study = save_datasets(tmp_path / "study", [create_mammogram_dataset(film, **view) for view in views])
    PIL.Image.fromarray(film).save(study / "preview.png")
    (study / "notes.txt").write_text("none")
    expected = ["study_L_CC", "study_L_MLO", "study_R_CC", "study_R_MLO", "study_R_MLO_raw"]
    assert get_names(find_mammograms(study)) == get_names(find_mammograms(tmp_path)) == expected
    with pytest.raises(AmbiguousInputError):
        read_mammogram(study)


def test_several_studies_in_one_directory_are_named_by_file(sample_mammogram_paths):
    directory = sample_mammogram_paths["benign_L_CC"].parent
    assert get_names(find_mammograms(directory)) == sorted(sample_mammogram_paths)


def test_raster_files_are_cases_and_masks_are_not(film, tmp_path):
    for name in ("images/1.png", "masks/1.png"):
        (tmp_path / name).parent.mkdir()
        PIL.Image.fromarray(film).save(tmp_path / name)
    assert get_names(find_mammograms(tmp_path)) == ["images_1"]


def test_directory_without_cases_names_its_modality(ct, tmp_path):
    with pytest.raises(UnsupportedInputError):
        find_cts(tmp_path)
    save_dataset(tmp_path / "1.dcm", create_ct_slices(ct)[0])
    with pytest.raises(UnsupportedInputError, match="CT"):
        find_mammograms(tmp_path)


def test_split_series_is_merged_among_other_series(ct, tmp_path):
    slices = create_ct_slices(ct)
    save_datasets(tmp_path / "0", slices[:10])
    coronal = create_ct_slices(reorder_axes(ct, (0, 2, 1), ()), SeriesNumber=3, SeriesInstanceUID="2.25.3")
    save_datasets(tmp_path / "1", coronal + slices[10:])
    (case,) = find_cts(tmp_path)
    assert_same_in_space(read_ct(case.files), ct)


def test_bolus_tracking_is_not_a_case(ct, tmp_path):
    save_datasets(tmp_path / "venous", create_ct_slices(ct))
    save_datasets(
        tmp_path / "tracking", create_ct_slices(ct, SeriesInstanceUID="2.25.3", ImagePositionPatient=[0, 0, 0])[:6]
    )
    assert get_names(find_cts(tmp_path)) == ["venous"]


def test_volume_files_are_mammograms_unless_derived_from_raster_files(film, tmp_path):
    for name in ("a/1.nii.gz", "a/1_mask.nrrd", "b/2.nrrd", "b/roi/lesion.nrrd"):
        save_volume(tmp_path / name, Image(film[None], np.diag([0.4, 0.4, 1, 1])))
    PIL.Image.fromarray(film).save(tmp_path / "b" / "3.png")
    assert get_names(find_mammograms(tmp_path)) == ["a_1", "b_3"]


def test_series_interleaved_across_directories_is_merged(ct, tmp_path):
    slices = create_ct_slices(ct)
    for part in (0, 1):
        save_datasets(tmp_path / "disc" / str(part), slices[part::2])
    assert get_names(find_cts(tmp_path / "disc")) == ["disc"]


def test_patients_without_uids_are_not_merged(ct, tmp_path):
    for name, shift_mm in (("a", 0), ("b", 11)):
        moved = Image(ct.array, ct.ijk_to_ras + np.outer((0, 0, shift_mm, 0), (0, 0, 0, 1)))
        save_datasets(tmp_path / "cohort" / name, create_ct_slices(moved, StudyInstanceUID="", SeriesInstanceUID=""))
    assert get_names(find_cts(tmp_path / "cohort")) == ["a", "b"]
