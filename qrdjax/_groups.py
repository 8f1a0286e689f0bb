"""Statistics of groups of rows, in which an undefined row is never passed over."""

from typing import Any


def of_whole(groups: Any, statistic: str) -> Any:
    """The statistic, or NaN for a group that holds one. Only pandas 3 has `skipna` for this."""
    return getattr(groups, statistic)().where(groups.count().eq(groups.size(), axis=0))
