"""Picklable job functions for the tests of `run_jobs`."""

import os

from lesioncad.errors import InputError


def compute_square(number):
    """Return `number` squared, except that 2 raises InputError and 3 terminates the process."""
    if number == 2:
        raise InputError("number must not be 2.")
    if number == 3:
        os._exit(1)
    return number**2
