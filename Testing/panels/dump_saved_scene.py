"""python -m Testing.panels.dump_saved_scene MODULE SCENE: prints what the panel shows of a saved scene."""

import json
import sys

from lesioncad.scene.saving import load_scene
from Testing.host.application import get_host
from Testing.host.slice_widget import SliceWidget
from Testing.host.ui_driver import UiDriver
from Testing.panels.ui_queries import dump_review

module, scene = sys.argv[1:]
SliceWidget.renders_every_change = False
host = get_host()
driver, dumps = UiDriver(host), []
for _ in range(2):
    host.close_scene()
    load_scene(host.scene, scene)
    driver.open_module(module)
    dumps.append(dump_review(driver))
host.unload_modules()
print(json.dumps(dumps))
