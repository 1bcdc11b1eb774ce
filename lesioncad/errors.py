"""Exceptions whose messages are shown to users."""


class InputError(ValueError):
    """Invalid input. The message names the cause and the remedy."""


class InvalidArgumentError(InputError):
    """A function argument or a command-line option has an invalid value."""


class UnsupportedInputError(InputError):
    """The input is intact, but its format, format version or content is not supported."""


class NewerFormatError(UnsupportedInputError):
    """The file was written by a later release."""


class CorruptFileError(InputError):
    """The file is truncated, malformed or unreadable."""


class AmbiguousInputError(InputError):
    """The input contradicts itself or has several readings, and the user must choose one."""


class GeometryError(InputError):
    """Spacing, orientation or position is missing or invalid, or does not match the image."""


class LimitExceededError(InputError):
    """The input exceeds a documented limit."""


class OutputConflictError(InputError):
    """Writing would replace data that may hold a review, or that another process is writing."""
