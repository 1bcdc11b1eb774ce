import os
import subprocess
import sys

SCRIPT = """
from lesioncad.cli.console import show_progress_bar
from installed import double

with show_progress_bar():
    print(double(21))
"""


def test_compilation_is_shown_once_and_cached_even_beside_a_directory_that_cannot_be_written(tmp_path):
    (tmp_path / "installed.py").write_text(
        "from lesioncad.kernels import compile_kernel\n@compile_kernel\ndef double(x): return 2 * x"
    )
    (tmp_path / "__pycache__").write_text("a file in the way, which stops root too")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    first, second = (
        subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert (first.stdout, second.stdout) == ("42\n", "42\n")
    assert "Compiling" in first.stderr and "Compiling" not in second.stderr
