# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The goals, and the row of the report that each makes of the results."""

from collections.abc import Callable
from dataclasses import dataclass

from results import FLOOR, INCUMBENT, OURS, Results, size_name

CASES = {
    "single": ("64 B, one at a time", 0.96),
    "stream": ("64 B, 64 at a time", 0.25),
    "reverse": ("64 B, 1,024 receives posted in reverse order", 0.17),
    "medium": ("64 KiB, 16 at a time", 0.97),
    "large": ("1 MiB, 4 at a time", 1.02),
}
SWEEPS = {"sizes": "one at a time", "windows": "up to 16 at a time"}
STREAM_USER_GOAL = 0.25
ANY_SIZE_GOAL = 1.03
LARGE_USER_GOAL = 0.5
MEMORY_GOAL = 0.04
# "Must not grow", with room for noise.
GROWTH_GOAL = 1.03

FIRST_LARGE_SIZE = 64 << 10
LAST_SIZE = 16 << 20


@dataclass(frozen=True)
class Row:
    title: str
    ours: float | None
    reference: float | None
    goal: float | None
    floor: float | None = None
    has_floor: bool = False

    def share(self, figure: float | None) -> float | None:
        return figure / self.reference if figure is not None and self.reference else None

    @property
    def verdict(self) -> str:
        ratio = self.share(self.ours)
        if ratio is None or (self.has_floor and self.floor is None):
            return "absent"
        if self.goal is None:
            return ""
        return "met" if ratio <= self.goal else "missed"


def compare(results: Results, title: str, case: str, key: str, goal: float | None) -> Row:
    ours, theirs, floor = (results.figure(who, case, key) for who in (OURS, INCUMBENT, FLOOR))
    return Row(title, ours, theirs, goal, floor, has_floor=case in CASES)


def headline(results: Results) -> list[Row]:
    return [compare(results, title, case, "ns", goal) for case, (title, goal) in CASES.items()]


def cases(results: Results) -> list[Row]:
    user_goals = {
        "single": None,
        "stream": STREAM_USER_GOAL,
        "medium": LARGE_USER_GOAL,
        "large": LARGE_USER_GOAL,
    }
    return headline(results) + [
        compare(results, f"User space: {CASES[case][0]}", case, "user", goal)
        for case, goal in user_goals.items()
    ]


def worst_size(results: Results, title: str, key: str, first: int, goal: float) -> Row:
    """A sweep with a size missing has no worst size."""
    ours, theirs, floor = (results.by_size(who, key) for who in (OURS, INCUMBENT, FLOOR))
    sizes = sorted(size for size in {first, LAST_SIZE, *ours, *theirs, *floor} if size >= first)
    ratios = results.ratios(OURS, key)
    missing = [size for size in sizes if size not in ratios or size not in floor]
    size = missing[0] if missing else max(sizes, key=ratios.__getitem__)
    title = f"{title} ({size_name(size)})"
    return Row(title, ours.get(size), theirs.get(size), goal, floor.get(size), has_floor=True)


def sweep(manner: str) -> Callable[[Results], list[Row]]:
    large = f"User space: worst size from {size_name(FIRST_LARGE_SIZE)}, {manner}"
    return lambda results: [
        worst_size(results, f"Worst size, {manner}", "ns", 0, ANY_SIZE_GOAL),
        worst_size(results, large, "user", FIRST_LARGE_SIZE, LARGE_USER_GOAL),
    ]


def growth(results: Results) -> list[Row]:
    """The kernel's share would hide a slower search, so user space has rows too."""
    loads = {"depth": "10,000 other receives posted", "idle": "1,024 idle peers"}
    return [
        Row(
            f"{prefix}64 B, 64 at a time, {load} †",
            results.figure(OURS, case, key),
            results.figure(OURS, "stream", key),
            GROWTH_GOAL,
        )
        for prefix, key in (("", "ns"), ("User space: ", "user"))
        for case, load in loads.items()
    ]


def peers(results: Results) -> list[Row]:
    memory = "Resident bytes for each further peer"
    return [
        compare(results, memory, "memory", "bytes_per_peer", MEMORY_GOAL),
        compare(results, "A connection and its first message", "connect", "ns", None),
    ]


# Each part is a file that the script named measure writes.
PARTS: dict[str, Callable[[Results], list[Row]]] = {
    "cases": cases,
    **{part: sweep(manner) for part, manner in SWEEPS.items()},
    "growth": growth,
    "peers": peers,
}
