"""`lesioncad demo`: both analyses and a follow-up on public samples."""

from pathlib import Path

from lesioncad.cli.console import console
from lesioncad.cli.options import Output


def run_demo(output: Output = Path("demo-output")) -> None:
    """Analyse a sample CT, a simulated follow-up of it, and a sample mammogram.

    Both samples are real, and a few simulated nodes are inserted into the CT. The first run downloads 100 MB.
    """
    from lesioncad import samples
    from lesioncad.cli.case import RunConfig
    from lesioncad.cli.cohort import run_cohort
    from lesioncad.cli.simulated_ct import SimulatedNodeDetector
    from lesioncad.detectors import MammoDetector

    console.rule("A real CT (LIDC-IDRI, CC BY 3.0), with simulated nodes inserted")
    run_cohort([samples.sample_ct()], output, RunConfig(SimulatedNodeDetector()))
    console.print()
    console.rule("A simulated follow-up of that CT: its lung nodule and the nodes shrink, then grow")
    _run_follow_up(output / "follow-up")
    console.print()
    console.rule("A real mammogram (CBIS-DDSM, CC BY 3.0)")
    detector = MammoDetector(pixel_mm=(samples.MAMMOGRAM_PIXEL_MM,))
    run_cohort([samples.sample_mammograms()["malignant_L_MLO"]], output, RunConfig(detector))
    console.print("\nOpen a report.html in a browser, or an .mrb file in 3D Slicer.", style="bold")


def _run_follow_up(output_directory: Path) -> None:
    from lesioncad import read_ct, samples
    from lesioncad.cli import follow_up, simulated_follow_up
    from lesioncad.cli.case import RunConfig
    from lesioncad.cli.console import show_progress_bar
    from lesioncad.detectors import NodeDetector
    from lesioncad.imaging.image_cache import compute_checksum
    from lesioncad.review.saved_scan import SavedScan

    config = RunConfig(NodeDetector(), overwrite=True)
    baseline, lesions = simulated_follow_up.create_baseline(read_ct(samples.sample_ct()))
    state = simulated_follow_up.create_baseline_review(lesions)
    history = [SavedScan("Week 0", compute_checksum(baseline.array), baseline, state)]
    with show_progress_bar() as progress:
        for week in simulated_follow_up.SCALES_BY_WEEK:
            ct = simulated_follow_up.simulate_follow_up(baseline, lesions, week)
            history.append(follow_up.track_into_scan(history, f"Week {week}", ct, config.detector, progress))
    output_directory.mkdir(exist_ok=True)
    follow_up.write_follow_up(output_directory, history, config)
