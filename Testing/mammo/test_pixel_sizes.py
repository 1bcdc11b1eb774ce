import pytest

from lesioncad.errors import AmbiguousInputError
from lesioncad.mammo.pixel_sizes import find_listed_pixel_size


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("image,pixel_mm\nimages/test/a.png,0.07\nimages/test/b.png,0.2\n", 0.07),
        ("file,mm_per_column,mm_per_row\ntest/a.png,0.1,0.3\n", (0.1, 0.3)),
        ("\ufeffFile;Pixel_mm\r\nimages\\test\\a.png;0,07\r\n", 0.07),
        ('file\tpixel_mm\n"test/a.png"\t0.07\n', 0.07),
        ("file,pixel_mm\ntest/b.png,0.07\n", None),
        ("file,pixel_mm\ntest/a.png,\n", None),
        ("accession,date\n1,2,3\n", None),
    ],
    ids=["one size", "two sizes", "semicolons", "tabs", "unlisted", "blank", "unrelated table"],
)
def test_size_is_read_from_table_above_image(tmp_path, table, expected):
    (tmp_path / "images.csv").write_text(table, "utf-8", newline="")
    assert find_listed_pixel_size(tmp_path / "images/test/a.png") == expected


def test_contradicting_rows_are_rejected(tmp_path):
    (tmp_path / "images.csv").write_text("file,pixel_mm\na.png,0.1\na.png,0.2\n")
    with pytest.raises(AmbiguousInputError):
        find_listed_pixel_size(tmp_path / "a.png")
