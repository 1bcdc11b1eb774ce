"""Downloads the samples and compiles the code, so that parallel test processes do not each repeat that work."""

import compileall
from pathlib import Path

from lesioncad import samples
from lesioncad.mammo.warm_up import warm_up as warm_up_mammo
from lesioncad.nodes.warm_up import warm_up as warm_up_nodes


def compile_bytecode(tree):
    """Compile the package in `tree` as pip does. With PYTHONDONTWRITEBYTECODE, each process would compile it again."""
    compileall.compile_dir(tree / "lesioncad", quiet=1)


def warm_caches():
    compile_bytecode(Path(__file__).parents[1])
    samples.sample_ct()
    samples.sample_mammograms()
    warm_up_nodes()
    warm_up_mammo()


if __name__ == "__main__":
    warm_caches()
