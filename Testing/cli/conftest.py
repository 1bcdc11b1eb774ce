import sys
from typing import NamedTuple

import numpy as np
import PIL.Image
import pytest

from lesioncad.cli import main


class CommandResult(NamedTuple):
    status: int
    output: str
    errors: str


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Runs `lesioncad` in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lesioncad", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def save_mammogram(sample_mammogram):
    """Saves the sample film with pixels of 0.4 mm. Each variant starts a little lower, and so has other findings."""

    def save(path, variant=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = sample_mammogram.array[0, 24 * variant :: 8, ::8]
        PIL.Image.fromarray((pixels * (255 / pixels.max())).astype(np.uint8)).save(path)
        return path

    return save
