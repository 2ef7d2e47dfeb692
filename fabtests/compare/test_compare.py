# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Runs the report and the gate on made-up results."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from results import FLOOR, INCUMBENT, OURS

Line = dict[str, object]
SIZES = (0, 64, 1 << 16, 1 << 20, 1 << 24)


def three(case: str, size: int = 64) -> list[Line]:
    """rdmastor costs a hundredth of the incumbent, which meets every goal."""
    return [
        {"provider": provider, "case": case, "bytes": size}
        | {"ns": cost, "user": cost, "bytes_per_peer": cost}
        for provider, cost in ((OURS, 100), (INCUMBENT, 10000), (FLOOR, 50))
    ]


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, lines: list[Line]) -> None:
        (self.folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    def expect(self, status: int, pattern: str, program: str, *arguments: str) -> str:
        command = [sys.executable, "-B", str(Path(__file__).resolve().with_name(program))]
        done = subprocess.run(
            [*command, *arguments], cwd=self.folder, capture_output=True, text=True
        )
        output = done.stdout + done.stderr
        self.assertNotIn("Traceback", output)
        self.assertRegex(output, pattern)
        self.assertEqual(done.returncode, status, output)
        return output


class Report(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        cases = {
            "cases": ("single", "stream", "reverse", "medium", "large"),
            "growth": ("stream", "idle"),
            "peers": ("memory", "connect"),
        }
        self.parts = {
            part: [line for case in names for line in three(case)] for part, names in cases.items()
        }
        for posted in 10, 10000:
            self.parts["growth"] += [line | {"posted": posted} for line in three("depth")]
        for part, case in (("sizes", "single"), ("windows", "medium")):
            self.parts[part] = [line for size in SIZES for line in three(case, size)]

    def line(self, part: str, provider: str = OURS, **wanted: str | float) -> Line:
        keys = (wanted | {"provider": provider}).items()
        return next(line for line in self.parts[part] if keys <= line.items())

    def report(self, status: int, pattern: str, *options: str) -> str:
        for part, lines in self.parts.items():
            self.write(f"{part}.jsonl", lines)
        return self.expect(status, pattern, "report.py", *options, ".", *self.parts)

    def test_all_met(self) -> None:
        row = r"\| 64 B, one at a time +\| +100 \| +10,000 \| +0.010 \| +0.005 \| +0.96 \| +met \|"
        self.assertEqual(self.report(0, row).count(" met |"), 17)

    def test_a_goal_is_met_at_its_limit_and_missed_beyond(self) -> None:
        self.line("cases", case="stream")["ns"] = 2500
        self.report(0, r"\| 64 B, 64 at a time  .* 0.250 .* met")
        self.line("cases", case="stream")["ns"] = 2501
        self.report(1, r"\| 64 B, 64 at a time  .* missed(?s:.*)1 of 20 missed")

    def test_a_sweep_is_as_good_as_its_worst_size(self) -> None:
        self.line("sizes", bytes=1 << 16)["ns"] = 10400
        self.report(1, r"Worst size, one at a time \(64 KiB\).* 1.040 .* missed")

    def test_only_large_sizes_must_halve_user_space(self) -> None:
        self.line("windows", bytes=64)["user"] = 9000
        self.report(0, "met")
        self.line("windows", bytes=1 << 20)["user"] = 5100
        self.report(1, r"User space: worst size .*\(1 MiB\).* missed")

    def test_growth_is_against_our_own_stream(self) -> None:
        self.line("growth", case="idle")["user"] = 104
        self.report(1, r"User space: .* idle peers.* 1.040 .* missed")

    def test_a_step_is_shown_and_growth_is_judged(self) -> None:
        for posted in 10, 10000:
            self.line("growth", posted=posted)["user"] = 110
        self.report(0, r"User space: .* 10 other receives.* 1.100 ")
        self.line("growth", posted=10000)["user"] = 115
        self.report(1, r"User space: .* 10,000 other receives.* 1.045 .* missed")

    def test_an_absent_case_fails(self) -> None:
        self.parts["peers"].remove(self.line("peers", INCUMBENT, case="memory"))
        self.report(1, r"each further peer.* absent")

    def test_an_absent_size_fails(self) -> None:
        self.parts["sizes"].remove(self.line("sizes", bytes=64))
        self.report(1, r"\(64 B\).* absent")

    def test_a_sweep_that_all_cut_short_fails(self) -> None:
        del self.parts["windows"][-3:]
        self.report(1, r"\(16 MiB\).* absent")

    def test_an_absent_floor_fails(self) -> None:
        self.parts["cases"].remove(self.line("cases", FLOOR, case="large"))
        self.report(1, r"1 MiB, 4 at a time.* absent")

    def test_no_results_at_all(self) -> None:
        self.expect(1, "20 of 20 absent", "report.py", "--plots", "plots", ".", *self.parts)

    def test_only_the_incumbent_may_crash(self) -> None:
        self.parts["cases"].append({"provider": INCUMBENT, "case": "stream", "status": 139})
        self.report(0, "met")
        self.parts["cases"].append({"provider": OURS, "case": "stream", "status": 139})
        self.report(1, "rdmastor ended with status 139")

    def test_a_damaged_line_is_named(self) -> None:
        (self.folder / "cases.jsonl").write_text('{"provider": "rdm')
        self.expect(1, "cases.jsonl:1: not a result", "report.py", ".", "cases")

    def test_plots_repeat(self) -> None:
        for folder in "first", "second":
            self.report(0, "met", "--plots", folder)
        for name in "cases", "cost", "ratio", "ratio-user":
            svg = (self.folder / "first" / f"{name}.svg").read_text()
            self.assertIn(OURS, ElementTree.fromstring(svg).itertext())
            self.assertEqual(svg, (self.folder / "second" / f"{name}.svg").read_text())


class Gate(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.gate(0, r"\+0.0%", "--renew", "gcc", single=1000, stream=500)

    def gate(self, status: int, pattern: str, *arguments: str, **counts: float) -> None:
        self.write("now", [{"provider": OURS, "case": c, "user": n} for c, n in counts.items()])
        self.expect(status, pattern, "gate.py", *arguments, "now", "baseline")

    def test_small_changes_pass(self) -> None:
        self.gate(0, r"\+4.9%(?s:.*)-4.8%", "gcc", single=1049, stream=476)

    def test_a_rise_fails(self) -> None:
        self.gate(1, "dearer.*--renew-baseline", "gcc", single=1051, stream=500)
        self.gate(1, "dearer", "gcc", single=900, stream=526)

    def test_a_fall_asks_for_renewal(self) -> None:
        self.gate(1, "cheaper.*--renew-baseline", "gcc", single=1000, stream=474)

    def test_another_toolchain_is_not_judged(self) -> None:
        self.gate(77, "baseline is for gcc, and this is clang", "clang", single=2000, stream=500)

    def test_an_absent_count_fails(self) -> None:
        self.gate(1, "no user-space count for the case stream", "clang", single=1000)
        self.write("now", [{"provider": OURS, "case": "single", "user": 1000, "status": 139}])
        self.expect(1, "case single, or it failed", "gate.py", "gcc", "now", "baseline")

    def test_a_damaged_baseline_fails(self) -> None:
        (self.folder / "baseline").write_text("{}")
        self.gate(1, "not a baseline", "gcc", single=1000, stream=500)
