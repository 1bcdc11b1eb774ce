"""The name of a study, from the name of one of its views."""

import re

_SIDE_WORDS = "l|r|left|right"


def remove_side_and_view(name: str, view: str) -> str:
    """Return `name` without the words for a side and for the projection `view`: "P1_L_CC" becomes "P1"."""
    view_word = re.compile(rf"({_SIDE_WORDS})?({re.escape(view)})?", re.IGNORECASE)
    return "_".join(word for word in re.split(r"[ _-]+", name) if not view_word.fullmatch(word))
