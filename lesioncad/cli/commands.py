"""`lesioncad nodes`, `mammo`, `follow-up` and `gather`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from lesioncad.cli.options import Dicom, MinScore, Model, NoScene, Output, Overwrite, Scheduler, Workers, parse_numbers
from lesioncad.cli.scene_libraries import has_scene_extra
from lesioncad.cli.scene_process import start_scene_process


def analyze_nodes(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="DICOM directories, NIfTI, NRRD or MHA files, or trees of them.")
    ],
    output: Output,
    region: Annotated[Literal["auto", "mediastinum", "abdomen"], Option(help="Where to search.")] = "auto",
    at: Annotated[
        list[str] | None, Option(metavar="R,A,S", help="Segment the node at this point, in mm, instead. Repeatable.")
    ] = None,
    series: Annotated[str | None, Option(metavar="S", help="Which series of a directory to read.")] = None,
    model: Model = None,
    min_score: MinScore = None,
    method: Annotated[Literal["full", "paper"], Option(help="'paper' is the published method alone.")] = "full",
    dicom: Dicom = False,
    no_scene: NoScene = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Detect, segment and measure lymph nodes in CT."""
    points = tuple(parse_numbers(text, "--at", "a point R,A,S in millimetres", (3,)) for text in at or ())

    from lesioncad.cli.case import RunConfig
    from lesioncad.cli.cohort import run_cohort
    from lesioncad.detectors import NodeDetector

    detector = NodeDetector(model and model.absolute(), method, region, series)
    config = RunConfig(detector, min_score, points, with_dicom=dicom, with_scene=not no_scene, overwrite=overwrite)
    run_cohort(inputs, output, config, workers, scheduler)


def analyze_mammograms(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="DICOM, PNG, TIFF, JPEG or PGM files, or trees of them.")
    ],
    output: Output,
    pixel_mm: Annotated[
        str | None, Option(metavar="MM", help="The pixel size, or COLUMN,ROW sizes. Overrides the files'.")
    ] = None,
    at: Annotated[
        list[str] | None, Option(metavar="COLUMN,ROW", help="Segment the mass at this pixel instead. Repeatable.")
    ] = None,
    model: Model = None,
    min_score: MinScore = None,
    method: Annotated[
        Literal["learned", "chaos", "distance"],
        Option(help="'chaos' detects by the paper's rules alone, and 'distance' by its control."),
    ] = "learned",
    theta: Annotated[
        float | None, Option(min=0, max=0.7, metavar="T", help="The cluster threshold, 0 to ln 2. Default: automatic.")
    ] = None,
    tile_mm: Annotated[float, Option(metavar="MM", help="The side of the tiles that are clustered.")] = 2.0,
    cluster_map: Annotated[
        Literal["learned", "paper"] | None, Option(help="Show the cluster map of these tile features in the report.")
    ] = None,
    dicom: Dicom = False,
    no_scene: NoScene = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Detect and measure masses and calcifications in mammograms."""
    points = tuple(parse_numbers(text, "--at", "a pixel COLUMN,ROW", (2,)) for text in at or ())
    sizes_mm = None
    if pixel_mm is not None:
        sizes_mm = parse_numbers(pixel_mm, "--pixel-mm", "a size in millimetres, such as 0.07", (1, 2))
    if cluster_map == "learned" and method != "learned":
        raise BadParameter(f"--method {method} needs the paper's features.", param_hint="--cluster-map")

    from lesioncad.cli.case import RunConfig
    from lesioncad.cli.cohort import run_cohort
    from lesioncad.detectors import MammoDetector

    if len(inputs) == 1 and inputs[0].is_file() and not (no_scene or scheduler) and has_scene_extra():
        start_scene_process()

    config = RunConfig(
        MammoDetector(model and model.absolute(), method, sizes_mm, theta, tile_mm, cluster_map or "paper"),
        min_score,
        points,
        with_dicom=dicom,
        with_scene=not no_scene,
        with_cluster_map=cluster_map is not None or theta is not None or method != "learned",
        overwrite=overwrite,
    )
    run_cohort(inputs, output, config, workers, scheduler)


def track_baseline(
    scene: Annotated[Path, Argument(metavar="BASELINE_SCENE", help="An .mrb file with the reviewed baseline CT.")],
    inputs: Annotated[list[Path], Argument(metavar="CT", help="The same patient's later scans, earliest first.")],
    output: Output,
    series: Annotated[str | None, Option(metavar="S", help="Which series of a directory to read.")] = None,
    model: Model = None,
    dicom: Dicom = False,
    no_scene: NoScene = False,
    overwrite: Overwrite = False,
    ignore_patient_id: Annotated[
        bool, Option("--ignore-patient-id", help="Compare the scans even if their patient IDs differ.")
    ] = False,
) -> None:
    """Track a baseline's accepted findings into later CTs, and compute the RECIST 1.1 response."""
    from lesioncad.cli.case import RunConfig
    from lesioncad.cli.follow_up import run_follow_up
    from lesioncad.detectors import NodeDetector

    detector = NodeDetector(model and model.absolute(), series=series)
    config = RunConfig(detector, with_dicom=dicom, with_scene=not no_scene, overwrite=overwrite)
    run_follow_up(scene, inputs, output, config, ignore_patient_id=ignore_patient_id)


def gather_scenes(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Reviewed .mrb scenes, or trees of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The directory for the tables.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing tables.")] = False,
    workers: Workers = None,
) -> None:
    """Collect reviewed scenes into CSV tables of findings, CT time points and mammographic views."""
    from lesioncad.cli.gather import run_gather

    run_gather(inputs, output, overwrite, workers)
