"""Pairing users' own scans with their label maps and SEGs, in nnU-Net's layout or any other."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import SimpleITK as sitk

from lesioncad import Image, InputError, read_ct
from lesioncad.export.dicom import write_dicom
from lesioncad.findings.finding import Finding
from lesioncad.training.nodes.datasets import find_cases
from lesioncad.training.nodes.datasets.label_maps import read_label_map_masks
from Testing.imaging.writers import create_ct_slices, reorder_axes, save_dataset, save_datasets, save_volume
from Testing.training.nodes.annotations import assert_masks, create_seg


def write_nnunet(directory, ct, labels, suffix=".nii.gz", names=None):
    save_volume(directory / "imagesTr" / f"ln_001_0000{suffix}", ct)
    save_volume(directory / "labelsTr" / f"ln_001{suffix}", labels)
    if names:
        (directory / "dataset.json").write_text(json.dumps({"labels": names}))
    return directory


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_nnunet_folders(ct, labels, tmp_path, suffix):
    write_nnunet(tmp_path, ct, labels.with_array(np.sign(labels.array).astype(np.float32)), suffix)
    save_volume(tmp_path / "imagesTr" / f"ln_001_0001{suffix}", ct)
    save_volume(tmp_path / "imagesTs" / f"ln_002_0000{suffix}", ct)
    sources = find_cases(tmp_path)
    assert [source.name for source in sources] == ["ln_001", "ln_002"]
    annotated = sources[0].load()
    assert_masks(annotated, labels, (1, 2), 3)
    assert annotated.is_fully_annotated
    with pytest.raises(InputError, match="annotation is missing"):
        sources[1].load()


def test_cases_that_are_numbered_like_channels_are_all_listed(ct, labels, tmp_path):
    for directory, volume in (("imagesTr", ct), ("labelsTr", labels)):
        for number in range(3):
            save_volume(tmp_path / directory / f"case_{number:04}.nrrd", volume)
    assert len({source.patient for source in find_cases(tmp_path)}) == 3


@pytest.mark.parametrize(
    ("names", "values", "is_fully_annotated"),
    [
        ({"background": 0, "aorta": 1, "LN": 2, "lymph_node": 3}, (2, 3), True),
        ({"0": "background", "1": "Lymph nodes", "2": "vein", "3": "tumour"}, (1,), True),
        ({"background": 0, "nodal": 1, "non-nodal": 2, "Lymphocele": 3}, (1,), True),
        ({"background": 0, "LN": 1, "no lymph node": 2, "node with extranodal spread": 3}, (1, 3), True),
        ({"background": 0, "target": [1, 2], "ignore": 3}, (1, 2), False),
    ],
)
def test_nnunets_label_names_say_which_labels_are_nodes(ct, labels, tmp_path, names, values, is_fully_annotated):
    case = find_cases(write_nnunet(tmp_path, ct, labels, names=names))[0].load()
    assert_masks(case, labels, *values)
    assert case.is_fully_annotated == is_fully_annotated


def test_a_case_with_only_an_ignore_label_does_not_pass_as_free_of_nodes(ct, labels, tmp_path):
    (source,) = find_cases(
        write_nnunet(tmp_path, ct, labels.with_array(labels.array // 3), names={"LN": 2, "ignore": 1})
    )
    with pytest.raises(InputError, match="ignore label and no node"):
        source.load()


def test_organ_labels_are_not_taken_for_nodes(ct, labels, tmp_path):
    (source,) = find_cases(write_nnunet(tmp_path / "a", ct, labels, names={"liver": 1, "spleen": 2, "kidney": 3}))
    with pytest.raises(InputError, match="none for nodes"):
        source.load()
    slices = create_ct_slices(ct, PatientID="case_0001")  # as LNQ's are numbered
    save_dataset(save_datasets(tmp_path / "b", slices) / "seg.dcm", create_seg(slices, labels.array, label="liver"))
    with pytest.raises(InputError, match="no segment named"):
        find_cases(tmp_path / "b")[0].load()


def test_a_users_own_seg_is_never_a_full_annotation(ct, labels, tmp_path):
    slices = create_ct_slices(ct, PatientID="case_0001")
    save_dataset(save_datasets(tmp_path, slices) / "seg.dcm", create_seg(slices, labels.array, "Not fully annotated"))
    case = find_cases(tmp_path)[0].load()
    assert (len(case.nodes), case.is_fully_annotated) == (3, False)


def test_every_seg_of_a_scan_counts_and_a_node_outlined_twice_is_one(ct, labels, tmp_path):
    slices = create_ct_slices(ct)
    save_datasets(tmp_path / "ct", slices)
    for number, value in enumerate([3] * 5 + [1] + [3] * 5):  # more files than are probed
        save_dataset(
            tmp_path / "segs" / f"{number:02}.dcm", create_seg(slices, (labels.array == value).astype(np.uint8))
        )
    (source,) = find_cases(tmp_path)
    assert_masks(source.load(), labels, 1, 3)


@pytest.mark.parametrize("name", ["p1_ct_seg.nii.gz", "p1_Mask.nii.gz", "p1_segmentation.nrrd", "p1_nodes.seg.nrrd"])
def test_a_label_map_is_paired_under_its_usual_names(ct, labels, tmp_path, name):
    save_volume(tmp_path / "p1_ct.nrrd", ct)
    save_volume(tmp_path / name, labels)
    (source,) = find_cases(tmp_path)
    assert_masks(source.load(), labels, 1, 2, 3)


def test_of_several_label_maps_only_one_named_for_nodes_is_taken(ct, labels, tmp_path):
    for name, volume in (("p1_CT", ct), ("p1_mask", labels), ("p1_seg", labels)):
        save_volume(tmp_path / f"{name}.nrrd", volume)
    with pytest.raises(InputError, match=r"p1_mask\.nrrd and p1_seg\.nrrd"):
        find_cases(tmp_path)[0].load()
    for name in ("p1_nodes.nrrd", "p1_nodes.nii.gz"):
        save_volume(tmp_path / name, labels.with_array(labels.array // 3))
    assert_masks(find_cases(tmp_path)[0].load(), labels, 3)


@pytest.mark.parametrize("name", ["Segmentation.seg.nrrd", "masks/p1.nrrd", "p1_LN_mask.nrrd"])
def test_a_scan_does_not_pass_as_free_of_nodes_beside_a_stray_label_map(ct, labels, tmp_path, name):
    (tmp_path / "own" / "masks").mkdir(parents=True)
    for path, volume in (("own/p1.nrrd", ct), (f"own/{name}", labels), ("plain/p2.nrrd", ct)):
        save_volume(tmp_path / path, volume)
    rejected_source, plain = find_cases(tmp_path / "own", tmp_path / "plain")
    with pytest.raises(InputError, match="pairs with no scan"):
        rejected_source.load()
    assert plain.load().nodes == []


@pytest.mark.parametrize(("label_directory", "label_map"), [("drawn", "p1_nodes.nrrd"), ("masks", "p1.nrrd")])
def test_a_label_map_under_a_path_of_its_own_may_be_any_scans(ct, labels, tmp_path, label_directory, label_map):
    for directory, name, volume in (("scans", "p1.nrrd", ct), (label_directory, label_map, labels)):
        (tmp_path / directory).mkdir()
        save_volume(tmp_path / directory / name, volume)
    (source,) = find_cases(tmp_path / "scans", tmp_path / label_directory)
    with pytest.raises(InputError, match="pairs with no scan"):
        source.load()


@pytest.mark.parametrize("seg_directory", ["flat", "apart"])
def test_a_seg_lies_on_its_own_series_of_a_flat_folder(ct, labels, tmp_path, seg_directory):
    outlined = create_ct_slices(ct, SeriesInstanceUID="2.25.77")
    other = create_ct_slices(ct.with_array(ct.array + 80), SeriesInstanceUID="2.25.78")
    save_datasets(save_datasets(tmp_path / "flat", other, "a"), outlined, "b")
    save_dataset(tmp_path / seg_directory / "seg.dcm", create_seg(outlined, labels.array))
    rejected_source, source = find_cases(tmp_path)
    assert np.array_equal(source.load().ct.array, ct.array)
    with pytest.raises(InputError, match="outlined on another series"):
        rejected_source.load()


@pytest.mark.parametrize("halves", [(slice(0, 5), slice(5, None)), (slice(None), slice(None))], ids=["split", "copied"])
def test_an_outlined_series_in_two_folders_is_one_case(ct, labels, tmp_path, halves):
    slices = create_ct_slices(ct)
    for number, half in enumerate(halves):
        save_datasets(tmp_path / str(number), slices[half])
    save_dataset(tmp_path / "segs" / "1.dcm", create_seg(slices, labels.array))
    (source,) = find_cases(tmp_path)
    assert_masks(source.load(), labels, 1, 2, 3)


def test_lesioncads_own_seg_is_no_truth(ct, labels, tmp_path):
    scan = read_ct(save_datasets(tmp_path, create_ct_slices(ct)))
    write_dicom(tmp_path, scan, [Finding.from_mask("node", 0.9, scan, labels.with_array(labels.array == 3))])
    assert (tmp_path / "seg.dcm").exists()
    with pytest.raises(InputError, match="LesionCAD's own SEG"):
        find_cases(tmp_path)[0].load()


@pytest.mark.parametrize("outlined", [0, 1])
def test_a_seg_lies_on_its_own_acquisition_of_a_series(ct, labels, tmp_path, outlined):
    passes = [create_ct_slices(ct.with_array(ct.array + 80 * n), AcquisitionNumber=n + 1) for n in (0, 1)]
    save_datasets(save_datasets(tmp_path, passes[0], "a"), passes[1], "b")
    save_dataset(tmp_path / "seg.dcm", create_seg(passes[outlined], labels.array))
    assert np.array_equal(find_cases(tmp_path)[0].load().ct.array, ct.array + 80 * outlined)
    save_dataset(tmp_path / "other.dcm", create_seg(passes[1 - outlined], labels.array))
    with pytest.raises(InputError, match="several acquisitions"):
        find_cases(tmp_path)[0].load()


def test_a_seg_whose_series_is_absent_is_put_on_no_other(ct, labels, tmp_path):
    save_dataset(
        save_datasets(tmp_path, create_ct_slices(ct)) / "seg.dcm",
        create_seg(create_ct_slices(ct, SeriesInstanceUID="2.25.9"), labels.array),
    )
    with pytest.raises(InputError, match="outlined on another series"):
        find_cases(tmp_path)[0].load()


def shift_image(image, mm):
    return Image(image.array, image.ijk_to_ras + np.pad([[0], [0], [mm]], ((0, 1), (3, 0))))


def test_a_label_map_beside_a_dicom_folder_goes_by_its_header_alone(ct, labels, tmp_path):
    save_datasets(tmp_path / "p1", create_ct_slices(ct))
    flipped = reorder_axes(labels, (0, 1, 2), (1,))
    save_volume(tmp_path / "p1_nodes.nrrd", shift_image(flipped, 1.2))  # under half a slice
    assert_masks(find_cases(tmp_path)[0].load(), labels, 1, 2, 3)
    for wrong, cause in (
        (shift_image(labels, 300), "outside its scan"),
        (Image(labels.array, np.eye(4)), "no position"),
    ):
        save_volume(tmp_path / "p1_nodes.nrrd", wrong)
        with pytest.raises(InputError, match=cause):
            find_cases(tmp_path)[0].load()


def test_a_dicom_folder_and_its_converted_copy_are_one_case(ct, labels, tmp_path):
    save_datasets(tmp_path / "p1", create_ct_slices(ct))
    for name, volume in (("p1", ct), ("p1_nodes", labels)):
        save_volume(tmp_path / f"{name}.nrrd", volume)
    dicom, copy = find_cases(tmp_path)
    assert_masks(copy.load(), labels, 1, 2, 3)
    with pytest.raises(InputError, match="pairs with another scan too"):
        dicom.load()


def test_an_nnunet_label_map_with_a_lost_or_shifted_header_is_paired_voxel_by_voxel(ct, labels, tmp_path):
    for label_map in (Image(labels.array, np.eye(4)), shift_image(labels, 300)):
        assert_masks(find_cases(write_nnunet(tmp_path, ct, label_map))[0].load(), labels, 1, 2, 3)


def test_the_fingerprint_changes_with_the_annotation(ct, labels, tmp_path):
    before = find_cases(write_nnunet(tmp_path, ct, labels))[0].fingerprint
    assert find_cases(tmp_path)[0].fingerprint == before
    save_volume(tmp_path / "labelsTr" / "ln_001.nii.gz", labels.with_array(labels.array // 3))
    assert find_cases(tmp_path)[0].fingerprint != before


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (("Lymph node", "Liver", "4R right"), 2),
        (("Segment_1", "Subcarinal", "Paraaortic"), 3),
        (("Level IIa", "Aorta", "Cyst, not a node"), 1),
        (("Lymph node", "LK2", "Liver"), 0),
    ],
)
def test_of_a_slicer_segmentation_only_the_segments_of_nodes_count(ct, labels, tmp_path, names, count):
    volume = sitk.ReadImage(save_volume(tmp_path / "p1.seg.nrrd", labels))
    for index, name in enumerate(names):
        volume.SetMetaData(f"Segment{index}_Name", name)
        volume.SetMetaData(f"Segment{index}_LabelValue", str(index + 1))
    sitk.WriteImage(volume, tmp_path / "p1.seg.nrrd")
    with nullcontext() if count else pytest.raises(InputError, match="may be a node"):
        assert len(read_label_map_masks(tmp_path / "p1.seg.nrrd", ct, None)[0]) == count
