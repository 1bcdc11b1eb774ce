"""Small functions for the worker to run in tests."""

import os
import time

from lesioncad.errors import UnsupportedInputError

_received_images = []


def echo(*arguments, **keywords):
    print("a library's output on stdout")
    return arguments, keywords


def count_calls_with_image(image):
    """Return how many calls have received this object, which is 1 if the image is sent with every call."""
    _received_images.append(image)
    return sum(other is image for other in _received_images)


def count_live_images():
    import gc

    from lesioncad.imaging.image import Image

    return sum(isinstance(value, Image) for value in gc.get_objects())


def work_forever(progress):
    progress(0.25, "Working")
    time.sleep(600)


def raise_input_error():
    raise UnsupportedInputError("This is an MR. Load a CT.")


def raise_zero_division():
    return 1 / 0


def crash():
    os.write(2, b"stderr tail")
    os._exit(7)


def warm_up():
    os.environ["WARM_UPS"] = os.environ.get("WARM_UPS", "") + "x"


def count_warm_ups():
    return len(os.environ.get("WARM_UPS", ""))


def write_into_directory(directory):
    (directory / "findings.csv").touch()
