# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Draws the comparison with gnuplot. The same results give the same files."""

import subprocess
from pathlib import Path

import goals
from results import FLOOR, INCUMBENT, OURS, Results, size_name

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = {OURS: "#0072b2", INCUMBENT: "#d55e00", FLOOR: "#999999"}
NAMES = {OURS: OURS, INCUMBENT: INCUMBENT, FLOOR: "raw-verbs floor"}
# A logarithmic axis has no zero.
PLACE_OF_ZERO = 0.5
SHARE = f"Share of {INCUMBENT}"


def curve(provider: str, points: dict[int, float]) -> tuple[str, str]:
    """A clause for the plot command, and the data that follows the command."""
    data = "".join(f"{size or PLACE_OF_ZERO} {y:.6g}\n" for size, y in sorted(points.items()))
    return f"'-' with lines lw 2 lc '{COLOURS[provider]}' title '{NAMES[provider]}'", f"{data}e\n"


def panel(title: str, curves: dict[str, dict[int, float]], *more: str) -> str:
    clauses, data = zip(*(curve(*item) for item in curves.items() if item[1]))
    return f"set title '{title}'\nplot {', '.join(clauses + more)}\n{''.join(data)}"


def against_size(settings: str, panels: list[str]) -> str:
    marks = [0, 64, 1 << 10, 64 << 10, 1 << 20, goals.LAST_SIZE]
    tics = ", ".join(f"'{size_name(size)}' {size or PLACE_OF_ZERO}" for size in marks)
    return f"""
        set logscale x
        set xrange [{PLACE_OF_ZERO}:{goals.LAST_SIZE}]
        set xtics ({tics})
        set rmargin 4
        set grid lc '#dddddd' dt solid
        {settings}
        set multiplot layout 1,{len(panels)}
        {"".join(panels)}
        unset multiplot
    """


def cost(sweeps: dict[str, Results]) -> str:
    return against_size(
        """set logscale y; set format y '%.0s%c'; unset mytics; set key top left reverse Left
        set ylabel 'Instructions for one message'""",
        [
            panel(title, {who: results.by_size(who, "ns") for who in (FLOOR, INCUMBENT, OURS)})
            for title, results in sweeps.items()
        ],
    )


def ratio(sweeps: dict[str, Results], key: str, what: str, first: int, goal: float) -> str:
    line = f"[{first or PLACE_OF_ZERO}:] {goal} lc 'black' dt 2 title 'goal, {goal}'"
    return against_size(
        f"""set yrange [0:*]; set samples 2; set key below; set offsets 0, 0, 0.05, 0
        set ylabel '{SHARE}, {what}'""",
        [
            panel(title, {who: results.ratios(who, key) for who in (FLOOR, OURS)}, line)
            for title, results in sweeps.items()
        ],
    )


def bars(rows: list[goals.Row]) -> str:
    data = "".join(
        f'"{title}" {row.share(row.ours):.4f} {row.share(row.floor) or "NaN"} {row.goal}\n'
        for row in rows
        for title in [row.title.replace(", ", "\\n", 1).replace(" in ", "\\nin ")]
    )
    return f"""
$rows << END
{data}END
        set ylabel '{SHARE}, all instructions'
        set xrange [-0.5:{len(rows) - 0.5}]
        set yrange [0:*]
        set offsets 0, 0, 0.1, 0
        set xtics scale 0
        set bmargin 4
        set grid ytics lc '#dddddd' dt solid
        set key above
        set boxwidth 0.3
        set style fill solid noborder
        plot $rows using ($0 - 0.15):2 with boxes lc '{COLOURS[OURS]}' title '{OURS}', \\
            '' using ($0 + 0.15):3 with boxes lc '{COLOURS[FLOOR]}' title '{NAMES[FLOOR]}', \\
            '' using ($0 - 0.35):4:(0.7):(0) with vectors nohead lc 'black' dt 2 title 'goal', \\
            '' using 0:($2 > $4 ? $2 : $4):(sprintf('%.2f', $2)):xtic(1) \\
                with labels offset -3, 0.7 notitle
    """


def scripts(parts: dict[str, Results]) -> dict[str, str]:
    """Leaves out the plots for which there are no results."""
    found = {}
    if "cases" in parts:
        if rows := [row for row in goals.headline(parts["cases"]) if row.verdict != "absent"]:
            found["cases"] = bars(rows)
    sweeps = {
        manner.capitalize(): parts[part]
        for part, manner in goals.SWEEPS.items()
        if part in parts and all(parts[part].ratios(OURS, key) for key in ("ns", "user"))
    }
    if sweeps:
        found["cost"] = cost(sweeps)
        found["ratio"] = ratio(sweeps, "ns", "all instructions", 0, goals.ANY_SIZE_GOAL)
        found["ratio-user"] = ratio(
            sweeps, "user", "user space", goals.FIRST_LARGE_SIZE, goals.LARGE_USER_GOAL
        )
    return found


def draw(parts: dict[str, Results], folder: Path) -> None:
    terminal = "set terminal svg size 900,380 font 'sans-serif,13' noenhanced background 'white'"
    folder.mkdir(parents=True, exist_ok=True)
    for name, script in scripts(parts).items():
        with open(folder / f"{name}.svg", "wb") as svg:
            subprocess.run(
                ["gnuplot", "--default-settings"],
                input=f"{terminal}\n{script}".encode(),
                stdout=svg,
                check=True,
            )
