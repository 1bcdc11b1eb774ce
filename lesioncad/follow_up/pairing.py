"""Checks that two scans are consecutive time points of one patient."""

from lesioncad.imaging.image import SourceMetadata


def are_different_patients(prior: SourceMetadata, current: SourceMetadata) -> bool:
    """Return whether both scans name a patient, and not the same one."""
    return bool(prior.patient_digest and current.patient_digest) and prior.patient_digest != current.patient_digest


def list_pairing_warnings(prior: SourceMetadata, current: SourceMetadata) -> list[str]:
    """Return a sentence for each reason to doubt that `prior` is an earlier scan of the patient of `current`."""
    warnings = []
    if are_different_patients(prior, current):
        warnings.append("The two scans have DIFFERENT patient IDs.")
    elif not (prior.patient_digest and current.patient_digest):
        warnings.append("A scan has no patient ID, so LesionCAD cannot check that both show the same patient.")
    if prior.study_date and current.study_date and prior.study_date >= current.study_date:
        warnings.append(f"The prior ({prior.study_date}) is not older than this scan ({current.study_date}).")
    return warnings
