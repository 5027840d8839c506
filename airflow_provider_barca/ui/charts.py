"""The geometry of the plots, in a box of 100 by 100."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float


def bars(values: Sequence[int], least_slots: int = 1) -> list[Bar]:
    """Lay out a bar for each value. One above zero is always tall enough to see."""
    slot = 100 / max(len(values), least_slots)
    tallest = max(values, default=0) or 1
    heights = [max(100 * value / tallest, 4) if value else 0 for value in values]
    return [
        Bar(round(slot * (position + 0.08), 2), round(100 - height, 2), round(slot * 0.84, 2), round(height, 2))
        for position, height in enumerate(heights)
    ]


def percent(share: float) -> str:
    """Format a share so that only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
