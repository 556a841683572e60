"""Random variants, and random layouts that suit some of them."""

from random import Random
from typing import Any

from tests.support.java.variants import EVERY_PRIMITIVE, NULL, PRIMITIVES, typed

NAMES = ("a", "b", "n", "Name", "żółć")
# Most values and layouts are of these types, so that they often match.
COMMON = ("int8", "int64", "string", "decimal4(9,2)")
MAX_DEPTH = 3


def random_variant(rng: Random, depth: int = 0) -> Any:
    shape = _shape(rng, depth)
    if shape == "object":
        names = rng.sample(NAMES, rng.randint(0, 4))
        return {name: random_variant(rng, depth + 1) for name in names}
    if shape == "array":
        return [random_variant(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    number = rng.randint(-128, 127)
    common = [typed("int8", number), typed("int64", number), typed("decimal4", f"{number}.25")]
    return rng.choice([*common, f"text {number}", NULL, *rng.sample(EVERY_PRIMITIVE, 3)])


def random_layout(rng: Random, depth: int = 0) -> Any:
    shape = _shape(rng, depth)
    if shape == "object":
        names = rng.sample(NAMES, rng.randint(1, 4))
        return {name: random_layout(rng, depth + 1) for name in names}
    if shape == "array":
        return [random_layout(rng, depth + 1)]
    return rng.choice([*COMMON, *rng.sample(list(PRIMITIVES), 3), None])


def _shape(rng: Random, depth: int) -> str:
    if depth == MAX_DEPTH:
        return "primitive"
    weights = (7, 2, 1) if depth == 0 else (2, 2, 6)
    return rng.choices(["object", "array", "primitive"], weights)[0]
