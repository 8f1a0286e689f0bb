"""Sums that stay accurate over billions of terms in float32."""

from typing import NamedTuple

from .._arrays import Array, namespace


class Sum(NamedTuple):
    """Kahan's compensated sum. In float32, whole terms up to 2²³ add up exactly to 2⁴⁷."""

    high: Array
    low: Array  # what rounding has kept out of `high`

    @staticmethod
    def of(values: Array) -> "Sum":
        return Sum(values, namespace(values).zeros_like(values))

    def plus(self, term: Array) -> "Sum":
        term = term + self.low
        high = self.high + term
        return Sum(high, term - (high - self.high))

    @property
    def value(self) -> Array:
        return self.high + self.low
