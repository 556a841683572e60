"""What several kinds are built from."""

from collections.abc import Callable
from random import Random

from tests.bench.shapes import values
from tests.bench.shapes.values import Values

# So many columns in a row differ, which shows a mix-up. The rest repeat them, which is quick.
VARIANTS = 7
PHRASE = "nothing to report from this sensor; "


def between(rng: Random, least: int, most: int) -> int:
    """A number in a range that spans several doublings, each of which is as likely as the next."""
    return int(least * (most / least) ** rng.random())


def filler(length: int, variant: int = 0) -> str:
    """Text that compresses to almost nothing."""
    text = f"{variant}: " + PHRASE * (length // len(PHRASE) + 1)
    return text[:length]


def many_columns(count: int, make: Callable[[int], Values]) -> dict[str, Values]:
    """`make` takes the number of a variant, from 1."""
    variants = [make(variant) for variant in range(1, VARIANTS + 1)]
    return {f"column_{number}": variants[number % VARIANTS] for number in range(count)}


def number_columns(count: int, below: int) -> dict[str, Values]:
    return many_columns(count, lambda variant: values.numbers(below, variant))


def sparse_columns(count: int, one_in: int) -> dict[str, Values]:
    return many_columns(count, lambda variant: values.sparse_numbers(one_in, variant))


def text_columns(count: int, length: int, repeats: int) -> dict[str, Values]:
    def make(variant: int) -> Values:
        return values.numbered_text(filler(length - values.NUMBER_DIGITS, variant), repeats)

    return many_columns(count, make)
