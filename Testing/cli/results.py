"""Reading what the command wrote."""

import csv
import json

FAST_OPTIONS = ("--pixel-mm", "0.4", "--method", "chaos", "--min-score", "0.5", "--no-scene")


def read_findings_json(directory):
    return json.loads((directory / "findings.json").read_text())


def read_all_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_case_statuses(output):
    with (output / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row["status"] for row in csv.DictReader(file)}
