import json

import pytest

from lesioncad.findings.stored_fields import to_stored_dict
from lesioncad.findings.view_record import ViewRecord


def test_a_record_survives_json():
    record = ViewRecord(0.25, (0.1, 0.2, 0.3, 0.4), (10.5, 20.0), True, (0, 0, 0, 9), (100, 200), "4A", "C")
    assert ViewRecord.from_stored(json.loads(json.dumps(to_stored_dict(record)))) == record
    assert ViewRecord.from_stored({}) == ViewRecord()


@pytest.mark.parametrize("stored", [{"nipple_pixel": [1]}, {"density": "E"}, {"suspicion": "high"}])
def test_invalid_values_are_rejected(stored):
    with pytest.raises(ValueError):
        ViewRecord.from_stored(stored)
