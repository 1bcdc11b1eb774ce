import os
import subprocess
import sys

SCRIPT = """
import os
import lesioncad.models.network
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""


def test_onnx_runtime_writes_no_device_identifier_or_telemetry_queue(tmp_path):
    environment = {name: str(tmp_path) for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME")} | {"PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
