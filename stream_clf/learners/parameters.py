"""Declares a learner's parameters, each with what it may be."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple


class Allowed(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str
    fixed: bool
    """Whether the parameter shapes the state, and so cannot change once learning has begun."""


def parameter(
    default: Any, accepts: Callable[[Any], bool], wording: str, fixed: bool = False
) -> Any:
    def accepts_or_default(value: Any) -> bool:
        return default is None if value is None else accepts(value)

    allowed = Allowed(accepts_or_default, wording, fixed)
    return dataclasses.field(default=default, metadata={"allowed": allowed})


def is_number(value: Any) -> bool:
    # The abstract classes come last, here and below, because they are slow to ask.
    is_real = isinstance(value, (float, int, numbers.Real)) and not isinstance(value, bool)
    return is_real and math.isfinite(value)


def between(default: float | None, least: float, most: float, fixed: bool = False) -> Any:
    wording = f"a number from {least:g} to {most:g}"
    return parameter(default, lambda v: is_number(v) and least <= v <= most, wording, fixed)


def whole(default: int | None, least: int, most: int, fixed: bool = True) -> Any:
    def accepts(value: Any) -> bool:
        is_whole = isinstance(value, (int, numbers.Integral)) and not isinstance(value, bool)
        return is_whole and least <= int(value) <= most

    return parameter(default, accepts, f"a whole number from {least:,} to {most:,}", fixed)


def flag(default: bool) -> Any:
    return parameter(default, lambda value: value in (True, False), "true or false", fixed=True)


def choice(default: str, *others: str) -> Any:
    options = (default, *others)
    return parameter(default, lambda value: value in options, " or ".join(options), fixed=True)


def forgetting_rate() -> Any:
    """The share of the past that each event wipes out: 0.001 remembers about 1,000 events."""
    return between(0.0, 0, 0.5)


def fields() -> Any:
    def accepts(value: Any) -> bool:
        return isinstance(value, str | int) or (isinstance(value, list | tuple) and len(value) > 0)

    return parameter(None, accepts, "a field's name or a list of them")
