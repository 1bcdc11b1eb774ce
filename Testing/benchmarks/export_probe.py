"""Times the exports of whichever LesionCAD is importable, and prints JSON. It uses only names that 0.10.0 has too.

Usage: export_probe.py DICOM_DIRECTORY OUTPUT_DIRECTORY FINDING_COUNT...
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import lesioncad
from lesioncad.export.dicom import write_dicom
from lesioncad.export.report import write_report

DICOM_FINDING_COUNT = 10


def create_findings(ct, count):
    """Return ellipsoids of 28 x 22 pixels on 8 slices, at seeded random positions."""
    k, j, i = np.ogrid[:8, :28, :28]
    is_inside = ((k - 3.5) / 4) ** 2 + ((j - 13.5) / 11) ** 2 + ((i - 13.5) / 14) ** 2 < 1
    starts = np.random.default_rng(0).uniform(0.3, 0.65, (count, 3)) * ct.array.shape
    boxes = (np.s_[k : k + 8, j : j + 28, i : i + 28] for k, j, i in starts.astype(int).tolist())
    return [lesioncad.Finding.from_mask("node", 0.7, ct, ct.crop(box).with_array(is_inside)) for box in boxes]


def time_call(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main():
    ct, directory, counts = lesioncad.read_ct(sys.argv[1]), Path(sys.argv[2]), list(map(int, sys.argv[3:]))
    findings, report_path = create_findings(ct, max(counts)), directory / "report.html"
    dicom_s = min(time_call(write_dicom, directory, ct, findings[:DICOM_FINDING_COUNT]) for _ in range(3))
    write_report(report_path, ct, findings[:1])  # loads the templates
    reports = [
        (time_call(write_report, report_path, ct, findings[:count]), report_path.stat().st_size) for count in counts
    ]
    print(json.dumps({"dicom_s": dicom_s, "reports": reports}))


if __name__ == "__main__":
    main()
