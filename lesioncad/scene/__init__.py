"""MRML nodes to and from Images and Findings, and the modules' scriptable Logic classes."""

from lesioncad.scene.mammo_logic import MammoChaosSegLogic
from lesioncad.scene.node_logic import LymphNodeCADLogic

__all__ = ["LymphNodeCADLogic", "MammoChaosSegLogic"]
