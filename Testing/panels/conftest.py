import os
import sys

import pytest

from Testing.host.application import WINDOW_SIZE, get_host
from Testing.host.slice_widget import SliceWidget
from Testing.host.ui_driver import UiDriver

# PyTorch loads this GPU compiler if it can, which crashes a process that has begun to render in software.
sys.modules.setdefault("triton", None)


@pytest.fixture
def autosave_directory(monkeypatch, tmp_path_factory):
    directory = tmp_path_factory.mktemp("home") / "unsaved"
    monkeypatch.setenv("LESIONCAD_UNSAVED", str(directory))
    return directory


@pytest.fixture
def host(autosave_directory):
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    SliceWidget.renders_every_change = False
    host = get_host()
    yield host
    host.unload_modules()
    host.close_scene()
    host.dock.setFloating(False)
    host.window.resize(*WINDOW_SIZE)


@pytest.fixture
def driver(host):
    driver = UiDriver(host)
    yield driver
    driver.close()
