"""The warning that the panels, reports, tables and DICOM show with a finding."""

from lesioncad.findings.caliper_checks import format_caliper_warning
from lesioncad.findings.finding import Finding


def format_warning(finding: Finding, name: str = "this finding") -> str:
    """Return sentences on what the reader must check in `finding`, called `name`, or "" if there is nothing."""
    uncertainty = finding.provenance.match_uncertainty if finding.review.status == "unreviewed" else ""
    match_warning = uncertainty and f"Check {name}: its match with the prior scan is uncertain ({uncertainty})."
    return " ".join(filter(None, [match_warning, format_caliper_warning(finding, name)]))
