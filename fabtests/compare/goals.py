# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The goals, and the row of the report that each makes of the results."""

from collections.abc import Callable
from dataclasses import dataclass

from results import FLOOR, INCUMBENT, OURS, Results, ratio, size_name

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
FEW_POSTED, MANY_POSTED = 10, 10000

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
        return ratio(figure, self.reference)

    @property
    def verdict(self) -> str:
        share = self.share(self.ours)
        if share is None or (self.has_floor and self.floor is None):
            return "absent"
        if self.goal is None:
            return ""
        return "met" if share <= self.goal else "missed"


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
    """The kernel's share would hide a slower search, so user space has rows too.

    A message that is not for the oldest receive pays for a hash, however few are
    posted. That step has a row, and growth beyond it has the goal.
    """

    def cost(case: str, key: str, posted: int | None = None) -> float | None:
        return results.where("posted", posted).figure(OURS, case, key)

    title = "64 B, 64 at a time,"
    stream, user = cost("stream", "ns"), cost("stream", "user")
    few, many = (cost("depth", "user", posted) for posted in (FEW_POSTED, MANY_POSTED))
    return [
        Row(
            f"{title} 10,000 other receives posted †",
            cost("depth", "ns", MANY_POSTED),
            stream,
            GROWTH_GOAL,
        ),
        Row(f"{title} 1,024 idle peers †", cost("idle", "ns"), stream, GROWTH_GOAL),
        Row(f"User space: {title} 10 other receives posted †", few, user, None),
        Row(f"User space: {title} 10,000 other receives posted ‡", many, few, GROWTH_GOAL),
        Row(f"User space: {title} 1,024 idle peers †", cost("idle", "user"), user, GROWTH_GOAL),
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
