# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Prints the goals as a Markdown table, and fails unless all are met."""

import argparse
import signal
import sys
from pathlib import Path

import plots
from goals import PARTS, Row
from results import INCUMBENT, OURS, BadInput, Results, cell, load, table

HEADINGS = ["Case", OURS, f"`{INCUMBENT}`", "Ratio", "Floor", "Goal", "Verdict"]
FOOTNOTE = f"† Against {OURS} itself without that load. ‡ Against the row above."
SEGFAULT = 128 + signal.SIGSEGV


def cells(row: Row) -> list[str]:
    return [
        row.title,
        cell(row.ours, ",.0f"),
        cell(row.reference, ",.0f"),
        cell(row.share(row.ours), ".3f"),
        cell(row.share(row.floor), ".3f"),
        cell(row.goal, ".2f"),
        row.verdict,
    ]


def failed_programs(results: Results) -> list[str]:
    """The incumbent can crash in fi_close. If it did so earlier, a result is absent."""
    return [
        f"{row.provider} ended with status {row.figures['status']} in the case {row.case}"
        for row in results.rows
        if "status" in row.figures
        and (row.provider, row.figures["status"]) != (INCUMBENT, SEGFAULT)
    ]


def report(parts: dict[str, Results]) -> list[str]:
    """Prints the table, and returns what is wrong."""
    rows = [row for name, results in parts.items() for row in PARTS[name](results)]
    print(table(HEADINGS, [cells(row) for row in rows]))
    if "growth" in parts:
        print(f"\n{FOOTNOTE}")
    verdicts = [row.verdict for row in rows]
    faults = [fault for results in parts.values() for fault in failed_programs(results)]
    for verdict in ("missed", "absent"):
        if verdict in verdicts:
            faults.append(f"{verdicts.count(verdict)} of {len(rows)} {verdict}")
    return faults


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="draw the plots there")
    parser.add_argument("folder", type=Path, help="holds a file PART.jsonl for each part")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    arguments = parser.parse_args()
    try:
        parts = {name: load(arguments.folder / f"{name}.jsonl") for name in arguments.parts}
    except BadInput as error:
        return str(error)
    faults = report(parts)
    if arguments.plots:
        plots.draw(parts, arguments.plots)
    sys.stdout.flush()
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main())
