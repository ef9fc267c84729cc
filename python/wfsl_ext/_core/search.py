"""Searches for how many labels are enough."""

from collections.abc import Callable


def least_enough(enough: Callable[[int], bool], first_guess: int, most: int) -> int | None:
    """A count that is enough while one fewer is not, or None if doubling passes `most`."""
    low, high = 0, max(1, first_guess)
    while not enough(high):
        if high >= most:
            return None
        low, high = high, min(2 * high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
