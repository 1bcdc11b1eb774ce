"""The NIfTI reader, on files that nibabel writes."""

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lesioncad import read_ct
from lesioncad.errors import AmbiguousInputError, UnsupportedInputError
from lesioncad.imaging.volume_conversion import convert_ct_volume
from Testing.imaging.writers import assert_same_in_space, save_volume

TRANSLATION = np.eye(4) + 30 * np.eye(4, k=3)
SHEAR = np.array([[1, 0, 0, 0], [0, 1, 0.4, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def save_nifti(path, ct, qform, sform, codes=(1, 1), image_class=nibabel.Nifti1Image):
    image = image_class(ct.array.T, None)
    image.header.set_qform(qform, codes[0])
    image.header.set_sform(sform, codes[1])
    image.to_filename(path)
    return path


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("codes", [(1, 0), (0, 2), (1, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_matrix_equals_nibabel_affine(ct, tmp_path, image_class, codes, seed):
    matrix = TRANSLATION.copy()
    matrix[:3, :3] = Rotation.random(rng=seed).as_matrix() * (0.7, 0.8, 2 * (-1) ** seed)
    path = save_nifti(tmp_path / "ct.nii", ct, matrix, matrix, codes, image_class)
    np.testing.assert_allclose(read_ct(path).ijk_to_ras, nibabel.load(path).affine, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "codes", "cause"),
    [
        (np.diag([1, 1, 1.33, 1]), (1, 1), "voxel size"),
        (np.diag([1, 1, 1.33, 1]), (0, 2), "voxel size"),
        (np.diag([-1, 1, 1, 1]), (1, 1), "axis directions"),
        (np.diag([-1, -1, 1, 1]), (1, 2), "axis directions"),
        (TRANSLATION, (1, 1), "origins"),
    ],
)
class TestContradictoryForms:
    @pytest.fixture
    def path(self, ct, tmp_path, change, codes):
        return save_nifti(tmp_path / "ct.nii", ct, ct.ijk_to_ras, ct.ijk_to_ras @ change, codes)

    def test_file_is_rejected(self, path, cause):
        with pytest.raises(AmbiguousInputError, match=cause):
            read_ct(path)

    def test_volume_that_slicer_loaded_is_rejected(self, ct, path, cause):
        with pytest.raises(AmbiguousInputError, match=cause):
            convert_ct_volume(ct.array, ct.ijk_to_ras, [path])


@pytest.mark.parametrize(("change", "codes"), [(TRANSLATION, (1, 2)), (SHEAR, (1, 1))], ids=["registered", "sheared"])
def test_sform_is_used_where_it_may_differ_from_the_qform(ct, tmp_path, change, codes):
    sform = ct.ijk_to_ras @ change
    path = save_nifti(tmp_path / "ct.nii", ct, sform if change is SHEAR else ct.ijk_to_ras, sform, codes)
    np.testing.assert_allclose(read_ct(path).ijk_to_ras, sform, atol=1e-4)


@pytest.mark.parametrize(("content", "name"), [("a.nii", "b.nii.gz"), ("a.nii.gz", "b.nii")])
def test_compression_is_independent_of_the_extension(ct, tmp_path, content, name):
    assert_same_in_space(read_ct(save_volume(tmp_path / content, ct).rename(tmp_path / name)), ct)


@pytest.mark.parametrize(("content", "name"), [("a.nrrd", "b.nii.gz"), ("a.nii", "b.nrrd"), ("a.nii", "b.mha")])
def test_intact_file_with_the_extension_of_another_format_is_not_called_corrupt(ct, tmp_path, content, name):
    with pytest.raises(UnsupportedInputError, match="extension"):
        read_ct(save_volume(tmp_path / content, ct).rename(tmp_path / name))
