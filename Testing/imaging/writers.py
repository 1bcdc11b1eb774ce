"""Writers of test images in the encodings that scanners and archives use."""

import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid

from lesioncad import Image

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
PATIENT = {"PatientName": "Müller^Zoë", "PatientID": "SECRET-4711", "PatientBirthDate": "19500102", "PatientSex": "F"}


def crop_mediastinum(sample_ct):
    """Return a small block of the sample CT that includes lung, in LPS axis order."""
    block = sample_ct.to_canonical().crop(np.s_[76:100, 190:270, 200:296])
    return block.with_array(block.array.copy())


def reorder_axes(image, order, flips):
    matrix = image.ijk_to_ras[:, [*order, 3]]
    array = image.array.transpose([2 - axis for axis in order[::-1]])
    for axis in flips:
        array = np.flip(array, 2 - axis)
        matrix[:, 3] += matrix[:, axis] * (array.shape[2 - axis] - 1)
        matrix[:, axis] *= -1
    return Image(np.ascontiguousarray(array), matrix)


def create_dataset(sop_class, pixels, **attributes):
    """Return a DICOM image with `pixels` and `attributes`. An attribute whose value is None is omitted."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SpecificCharacterSet = "ISO_IR 100"
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, uid.generate_uid()
    is_color = attributes.get("PhotometricInterpretation") == "RGB"
    dataset.set_pixel_data(
        pixels, "RGB" if is_color else "MONOCHROME2", 8 * pixels.itemsize, generate_instance_uid=False
    )
    study = {"StudyInstanceUID": "2.25.10", "SeriesInstanceUID": "2.25.11", "StudyDate": "20200304", "StudyID": "7"}
    empty_attributes = dict.fromkeys(("StudyTime", "AccessionNumber", "ReferringPhysicianName"), "")
    for keyword, value in (PATIENT | study | empty_attributes | attributes).items():
        if value is not None:
            setattr(dataset, keyword, value)
    if "BitsStored" in attributes:
        dataset.HighBit = dataset.BitsStored - 1
    return dataset


def round_decimals(values):
    return [round(float(value), 6) for value in values]


def create_ct_slices(image, slope=1, intercept=-1024, dtype=np.uint16, **attributes):
    matrix = LPS @ image.ijk_to_ras
    series_attributes = {
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesNumber": 2,
        "FrameOfReferenceUID": "2.25.12",
        "ImageOrientationPatient": round_decimals((matrix[:3, :2] / image.spacing[:2]).T.ravel()),
        "PixelSpacing": round_decimals(image.spacing[1::-1]),
        "SliceThickness": round(image.spacing[2], 4),
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
    }
    slices = []
    for k, plane in enumerate(image.array):
        slice_attributes = {
            "ImagePositionPatient": round_decimals((matrix @ (0, 0, k, 1))[:3]),
            "InstanceNumber": k + 1,
        }
        stored = np.rint((plane.astype(float) - intercept) / slope).astype(dtype)
        slices.append(create_dataset(uid.CTImageStorage, stored, **series_attributes | slice_attributes | attributes))
    return slices


def create_enhanced_ct(image):
    """Return one multi-frame dataset with reversed frames and a different RescaleIntercept for adjacent frames."""
    slices = create_ct_slices(image)[::-1]
    offsets = np.arange(len(slices)) % 3
    pixels = np.stack(
        [ct_slice.pixel_array + np.uint16(offset) for ct_slice, offset in zip(slices, offsets, strict=True)]
    )
    dataset = create_dataset(
        uid.EnhancedCTImageStorage, pixels, Modality="CT", FrameOfReferenceUID="2.25.12", SeriesNumber=2
    )
    dataset.SharedFunctionalGroupsSequence = [
        create_sequence_item(
            PixelMeasuresSequence=[
                create_sequence_item(PixelSpacing=slices[0].PixelSpacing, SliceThickness=slices[0].SliceThickness)
            ],
            PlaneOrientationSequence=[create_sequence_item(ImageOrientationPatient=slices[0].ImageOrientationPatient)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        create_sequence_item(
            PlanePositionSequence=[create_sequence_item(ImagePositionPatient=ct_slice.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                create_sequence_item(RescaleSlope=1, RescaleIntercept=-1024 - int(offset))
            ],
        )
        for ct_slice, offset in zip(slices, offsets, strict=True)
    ]
    return dataset


def create_mammogram_dataset(pixels, sop_class=uid.DigitalMammographyXRayImageStorageForPresentation, **attributes):
    return create_dataset(sop_class, pixels, **{"Modality": "MG", "ImagerPixelSpacing": [0.4, 0.4]} | attributes)


def create_sequence_item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def save_dataset(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_datasets(directory, datasets, prefix=""):
    for index, dataset in enumerate(datasets):
        save_dataset(directory / f"{prefix}{index:04}.dcm", dataset)
    return directory


def save_volume(path, image):
    matrix = LPS @ image.ijk_to_ras
    volume = sitk.GetImageFromArray(image.array)
    volume.SetSpacing(image.spacing.tolist())
    volume.SetDirection((matrix[:3, :3] / image.spacing).ravel().tolist())
    volume.SetOrigin(matrix[:3, 3].tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(volume, path)
    return path


def run_tool(name, *arguments):
    """Run a DCMTK or dicom3tools program and return its output. Skip the test if it is not installed."""
    if shutil.which(name) is None:
        pytest.skip(f"needs {name}, from Debian's dcmtk or dicom3tools")
    process = subprocess.run([name, *map(str, arguments)], capture_output=True, encoding="utf-8", errors="replace")
    assert process.returncode == 0 or name == "dciodvfy", process.stderr
    return process.stdout + process.stderr


def assert_same_in_space(image, expected):
    image, expected = image.to_canonical(), expected.to_canonical()
    np.testing.assert_allclose(image.ijk_to_ras, expected.ijk_to_ras, atol=1e-3)
    np.testing.assert_array_equal(image.array, expected.array)
