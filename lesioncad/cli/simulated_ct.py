"""The demo's detector, which inserts simulated nodes into the CT and adds a note about them."""

from dataclasses import dataclass, replace

from lesioncad.detectors import NodeDetector
from lesioncad.imaging.case_discovery import InputCase
from lesioncad.imaging.image import Image
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes


@dataclass(frozen=True)
class SimulatedNodeDetector(NodeDetector):
    def read_image(self, case: InputCase) -> Image:
        ct, nodes = insert_demo_nodes(super().read_image(case))
        positions = "; ".join(",".join(str(round(mm)) for mm in node.ras) for node in nodes)
        note = (
            f"For this demonstration, {len(nodes)} simulated nodes were inserted into a real CT, at R,A,S {positions}. "
            "The model has seen this CT in training, so the result is no measure of its accuracy."
        )
        return Image(ct.array, ct.ijk_to_ras, replace(ct.source, notes=(*ct.source.notes, note)))
