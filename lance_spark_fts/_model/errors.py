"""The one exception that our layers raise, and help in wording it."""

import difflib
from collections.abc import Iterable


class Refusal(Exception):
    """Something that cannot be done rightly. The message names the cause and the remedy.

    Spark's users see it as `pyspark.errors.IllegalArgumentException`.
    """


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest right spelling, or else all of them."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.55)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from: {shorten(', '.join(by_lower_case.values()), 300)}." if by_lower_case else "There are none."


def shorten(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
