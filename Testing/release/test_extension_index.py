"""The rules of the Extensions Index's checker that need no network."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REPOSITORY_URL = json.loads((ROOT / "Resources/LesionCAD.json").read_text())["scm_url"].removesuffix(".git")


def test_the_repository_name_starts_with_slicer():
    assert REPOSITORY_URL.startswith("https://")
    assert REPOSITORY_URL.rpartition("/")[2] == "SlicerLesionCAD"


@pytest.mark.parametrize("variable", ["EXTENSION_ICONURL", "EXTENSION_SCREENSHOTURLS"])
def test_image_urls_are_literals_that_name_files_of_the_repository(variable):
    (urls,) = re.findall(rf'set\({variable} "([^"]+)"\)', (ROOT / "CMakeLists.txt").read_text())
    for url in urls.split():
        assert url.startswith(f"{REPOSITORY_URL}/raw/main/")
        assert (ROOT / url.partition("/raw/main/")[2]).is_file()
