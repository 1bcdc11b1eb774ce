"""Explicit file keys for dataclass fields, so that renaming a field cannot change a file format."""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields
from typing import Any

_KEY = "stored_key"


def store_as(key: str, default: Any = MISSING) -> Any:
    """Declare a dataclass field that files store under `key`. Fields declared otherwise are not stored."""
    return field(default=default, metadata={_KEY: key})


def get_stored_keys(record_type: Any) -> dict[str, str]:
    """Return the stored key of each stored field of a dataclass or its instance, by field name, in field order."""
    return {member.name: member.metadata[_KEY] for member in fields(record_type) if _KEY in member.metadata}


def to_stored_dict(record: Any) -> dict[str, Any]:
    """Return the stored fields of the dataclass instance `record`, by stored key."""
    return {key: getattr(record, name) for name, key in get_stored_keys(record).items()}


def from_stored_dict[Record](record_type: type[Record], stored: Mapping[str, Any]) -> Record:
    """Build a `record_type` from `stored`. A missing key takes its default, and an unknown key raises KeyError."""
    names = {key: name for name, key in get_stored_keys(record_type).items()}
    return record_type(**{names[key]: value for key, value in dict(stored).items()})
