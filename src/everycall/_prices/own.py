"""The user's own rates, as given to `prices=`."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from everycall._prices.rates import FEES, ONE_HOUR_WRITE_FACTOR, Rates

_SPECIAL_KEYS = ("cache_write_1h", "input_audio", "output_audio", "output_image")
_KEYS = ("input", "output", "cache_read", "cache_write", *_SPECIAL_KEYS, *(fee.name for fee in FEES.values()))
_EXAMPLE = 'prices={"my-model*": {"input": 0.5, "output": 1.5}}'


class OwnRates:
    """Rates by model pattern. A mistake in them raises TypeError or ValueError at once."""

    def __init__(self, by_pattern: Mapping[str, Mapping[str, float]]) -> None:
        if not isinstance(by_pattern, Mapping):
            raise TypeError(f"prices must be a mapping, as in {_EXAMPLE}; got {type(by_pattern).__name__}")
        self._patterns = [
            (pattern, _rates(_checked(pattern, rates))) for pattern, rates in by_pattern.items()
        ]

    def find(self, names: Sequence[str]) -> Rates | None:
        """The rates of the first pattern that fits the first name that any fits."""
        for name in names:
            for pattern, rates in self._patterns:
                if pattern == name or fnmatchcase(name.lower(), pattern.lower()):
                    return rates
        return None


def _checked(pattern: object, rates: object) -> dict[str, float]:
    if not isinstance(pattern, str) or not isinstance(rates, Mapping):
        raise TypeError(f"prices[{pattern!r}] must map a model pattern to its rates, as in {_EXAMPLE}")
    for key, rate in rates.items():
        if key not in _KEYS:
            raise ValueError(f"prices[{pattern!r}] has the unknown key {key!r}; use {', '.join(_KEYS)}")
        where = f"prices[{pattern!r}][{key!r}]"
        if isinstance(rate, bool) or not hasattr(rate, "__float__"):
            raise TypeError(f"{where} must be a number of dollars, as in {_EXAMPLE}; got {rate!r}")
        if not 0 <= float(rate) < math.inf:
            raise ValueError(f"{where} must be finite and not negative; got {rate!r}")
    if "input" not in rates:
        raise ValueError(f"prices[{pattern!r}] needs an 'input' rate, as in {_EXAMPLE}")
    return {key: float(rate) for key, rate in rates.items()}


def _rates(given: dict[str, float]) -> Rates:
    input = given["input"]
    given = {"cache_write_1h": ONE_HOUR_WRITE_FACTOR * input, **given}
    return Rates(
        input=input,
        output=given.get("output"),
        cache_read=given.get("cache_read", input),
        cache_write=given.get("cache_write", input),
        special={f"{key}_tokens": given[key] for key in _SPECIAL_KEYS if key in given},
        fees={unit: given[fee.name] / fee.per for unit, fee in FEES.items() if fee.name in given},
    )
