# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Prints a benchmark's figures beside its peers', from the files in this folder.

Usage: tables.py messages | registration | storage | mpi TESTS CONFIGURATION...
"""

import sys
from pathlib import Path
from statistics import geometric_mean, median

from results import INCUMBENT, OURS, cell, load, ratio, size_name, table

# As in fabtests/clientbench/measure.
RANDOM_LIMIT = 4096


def read(name: str) -> list[list[str]]:
    """The words of each line of figures. A file that does not exist has none."""
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    return [line.split() for line in lines if line and not line.startswith("#")]


def thousands(word: str) -> float | None:
    return None if word == "unsupported:" else float(word) / 1000


def show(title: str, headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(f"{title}:\n\n{table(headings, rows)}\n")


def messages() -> None:
    ours, theirs = ({(*r[:3],): thousands(r[3]) for r in read(who)} for who in (OURS, INCUMBENT))
    show(
        "Thousands of instructions for one message, or in the case memory of bytes for a peer",
        ["Case", "Bytes", "Window", OURS, INCUMBENT, "Ratio"],
        [
            [*run, cell(cost, ".1f"), cell(other, ".1f"), cell(ratio(cost, other), ".2f")]
            for run, cost in ours.items()
            for other in [theirs.get(run)]
        ],
    )


def page_lists(title: str, column: int) -> tuple[float, str] | None:
    """Shows each way's cost, and returns the automatic choice's worst ratio to the best."""
    ways = ["merge", "alias", "bounce", "chunks", "auto"]
    costs: dict[str, dict[str, float]] = {}
    for row in read(OURS):
        if len(row) > 2:
            costs.setdefault(" ".join(row[:2]), {})[row[2]] = float(row[column]) / 1000
    shares = {
        run: cost["auto"] / min(cost[way] for way in cost if way != "auto")
        for run, cost in costs.items()
    }
    show(
        f"Thousands of instructions to {title}",
        ["Case and pages", *ways, "auto/best"],
        [[run, *(cell(costs[run].get(w), ".1f") for w in ways), f"{shares[run]:.3f}"] for run in costs],
    )
    return max(zip(shares.values(), shares), default=None)


def registration() -> None:
    def judge(text: str, share: float | None, goal: float) -> None:
        if share:
            print(f"{text}: {share:.4f}; the goal of {goal:g} is {'met' if share <= goal else 'MISSED'}")

    ours, theirs = (
        {row[0]: thousands(row[1]) for row in read(who) if len(row) == 2} for who in (OURS, INCUMBENT)
    )
    show(
        "Thousands of instructions to register and let go",
        ["Case", OURS, INCUMBENT],
        [[case, cell(ours[case], ".2f"), cell(theirs.get(case), ".2f")] for case in ours],
    )
    client = page_lists("map and release", 3)
    whole = page_lists("map, be read by the peer, and release", 4)
    judge("hit / verbs", ratio(ours.get("hit"), ours.get("verbs")), 1 / 20)
    judge("hit-10000 / hit-10", ratio(ours.get("hit-10000"), ours.get("hit-10")), 2)
    if client and whole:
        judge(f"auto / best, at worst ({whole[1]})", whole[0], 1.1)
        print(f"the same, for the client alone ({client[1]}): {client[0]:.4f}")


def storage() -> str | None:
    """Each figure is the median of its runs. It fails if a goal is missed."""
    runs: dict[str, dict[str, dict[str, list[tuple[float, float]]]]] = {}
    for protocol, way, operation, block, depth, mbps, cost in sorted(read(OURS), key=lambda r: r[2]):
        order = "random " if int(block) <= RANDOM_LIMIT else ""
        run = f"{order}{operation}, {size_name(int(block))}, depth {depth}"
        runs.setdefault(protocol, {}).setdefault(run, {}).setdefault(way, []).append(
            (float(mbps), float(cost))
        )
    shares = {}
    for protocol, figures in runs.items():
        rows = []
        for run, ways in figures.items():
            medians = {way: [median(of) for of in zip(*ways[way])] for way in ways}
            rates = {way: rate for way, (rate, _) in medians.items()}
            share = ratio(rates.get("plain"), rates.get("linux"))
            if share is not None:
                shares[f"{protocol} {run}"] = share
            pairs = (f"{rate:.1f} ({cost:.0f})" for rate, cost in medians.values())
            rows.append([run, *pairs, cell(share, ".3f")])
        title = f"{protocol}: MB/s (thousands of the client's instructions for a request)"
        show(title, ["Run", *ways, "plain/linux"], rows)
    if not shares:
        return None
    worst = min(shares, key=shares.__getitem__)
    # One row that is far ahead would carry an arithmetic mean.
    mean = geometric_mean(shares.values())
    goals = {
        f"the worst of {len(shares)} rows ({worst}): {shares[worst]:.3f}; the goal of 0.98": (
            shares[worst] >= 0.98
        ),
        f"their geometric mean: {mean:.3f}; the goal of more than 1": mean > 1,
    }
    for goal, is_met in goals.items():
        print(f"{goal} is {'met' if is_met else 'MISSED'}")
    return None if all(goals.values()) else "a goal is missed"


def mpi(tests: str, *configurations: str) -> str | None:
    results = load(Path("mpi.jsonl"))

    def figure(configuration: str, test: str, key: str, size: int) -> float | None:
        return ratio(results.where("bytes", size).figure(configuration, test, key), 1000)

    def entry(configuration: str, test: str, key: str, size: int) -> str:
        rival = f"{configuration.split('-')[0]}-{OURS}"
        cost = figure(configuration, test, key, size)
        share = ratio(figure(rival, test, key, size), cost) if rival != configuration else None
        text = f"{cost:.{2 if cost < 100 else 0}f}" if cost else "failed"
        return f"{text} ({share:.2f})" if share else text

    print("Thousands of instructions for one message, for both ranks together. In brackets is")
    print("rdmastor's cost under the same MPI, as a share of that figure.\n")
    for title, test, key in (
        ("NetPIPE, one message at a time", "netpipe", "ns"),
        ("Ping-pong, one message at a time", "pingpong", "ns"),
        ("Ping-pong, user space alone", "pingpong", "user"),
        ("Message rate, up to 64 messages or 1 MiB at a time", "rate", "ns"),
        ("Message rate, user space alone", "rate", "user"),
    ):
        sizes = (1, 64, 1 << 10, 8 << 10, 16 << 10, 64 << 10, 1 << 20) if test in tests else ()
        rows = [[size_name(s), *(entry(c, test, key, s) for c in configurations)] for s in sizes]
        show(title, ["Size", *configurations], rows)
    for note in sorted(Path().glob("*.note")):
        print(f"- {note.stem}: {note.read_text().strip()}.")
    runs = [(c, t) for c in configurations for t in tests.split()]
    failed = [f"{c}.{t}" for c, t in runs if not results.figure(c, t, "ns")]
    return f"These have no figures; see their logs in {Path.cwd()}: {failed}" if failed else None


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]](*sys.argv[2:]))
