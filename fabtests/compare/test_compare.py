# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Runs the report and the gate on made-up results."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from gate import CASES
from results import FLOOR, INCUMBENT, OURS, UCX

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
        self.parts["queues"] = [
            line | {"posted": posted}
            for case in ("cancel", "wildcard", "backlog")
            for posted in (1000, 30000)
            for line in three(case)
        ]
        for part, prefix, sweeps in (
            ("ucx", "", ("single", "stream", "reverse")),
            ("mpi", "mpich-", ("pingpong", "rate")),
        ):
            self.parts[part] = [
                {"provider": prefix + provider, "case": case, "bytes": size, "ns": n, "user": n}
                for provider, n in ((OURS, 100), (UCX, 1000))
                for case in sweeps
                for size in SIZES[:-1]
            ]

    def line(self, part: str, provider: str = OURS, **wanted: str | float) -> Line:
        keys = (wanted | {"provider": provider}).items()
        return next(line for line in self.parts[part] if keys <= line.items())

    def report(self, status: int, pattern: str, *options: str) -> str:
        for part, lines in self.parts.items():
            self.write(f"{part}.jsonl", lines)
        return self.expect(status, pattern, "report.py", *options, ".", *self.parts)

    def test_all_met(self) -> None:
        row = r"\| 64 B, one at a time +\| +100 \| +rxm \| +10,000 \| +0.010 \| +0.005 \| +0.96 \| +met \|"
        self.assertEqual(self.report(0, row).count(" met |"), 28)

    def test_a_goal_is_met_at_its_limit_and_missed_beyond(self) -> None:
        self.line("cases", case="stream")["ns"] = 2500
        self.report(0, r"\| 64 B, 64 at a time  .* 0.250 .* met")
        self.line("cases", case="stream")["ns"] = 2501
        self.report(1, r"\| 64 B, 64 at a time  .* missed(?s:.*)1 of 30 missed")

    def test_a_sweep_is_as_good_as_its_worst_size(self) -> None:
        self.line("sizes", bytes=1 << 16)["ns"] = 10400
        self.report(1, r"Worst size, one at a time \(64 KiB\).* 1.040 .* missed")

    def test_only_large_sizes_have_a_goal_in_user_space(self) -> None:
        self.line("windows", bytes=64)["user"] = 9000
        self.report(0, "met")
        self.line("windows", bytes=1 << 20)["user"] = 6001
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

    def test_small_messages_in_user_space(self) -> None:
        for case, limit in ("single", 4000), ("stream", 1500):
            self.line("cases", case=case)["user"] = limit + 1
            self.report(1, r"User space: 64 B.* missed")
            self.line("cases", case=case)["user"] = limit
            self.report(0, "met")

    def test_each_size_is_held_to_ucx(self) -> None:
        for part, who, case, key, limit, row in (
            ("ucx", OURS, "single", "user", 700, "User space: at the API, worst size alone"),
            ("ucx", OURS, "stream", "user", 700, "User space: at the API, worst size streamed"),
            ("mpi", "mpich-rdmastor", "rate", "user", 1000, "under MPICH, worst size streamed"),
            ("mpi", "mpich-rdmastor", "pingpong", "ns", 1020, "Under MPICH, worst size alone"),
        ):
            line = self.line(part, who, case=case, bytes=1 << 16)
            line[key] = limit + 1
            self.report(1, rf"{row} \(64 KiB\).* UCX .* missed(?s:.*)1 of 30 missed")
            line[key] = limit
            self.report(0, rf"{row} \(64 KiB\).* met")

    def test_an_absent_size_of_ucx_fails(self) -> None:
        self.parts["mpi"].remove(self.line("mpi", "mpich-ucx", case="rate", bytes=64))
        self.report(1, r"MPICH, worst size streamed \(64 B\).* absent")

    def test_a_long_queue_is_held_to_a_short_one(self) -> None:
        self.line("queues", case="backlog", posted=30000)["user"] = 104
        self.report(1, r"unexpected messages, 30,000 queued.* 1.040 .* missed")

    def test_the_incumbent_need_not_get_through_a_long_queue(self) -> None:
        self.parts["queues"].remove(self.line("queues", INCUMBENT, case="cancel", posted=30000))
        self.parts["queues"].append({"provider": INCUMBENT, "case": "cancel", "status": 1})
        self.report(0, r"A cancel +\| +100 \| +100 \| +10,000 \| +\|")

    def test_a_partial_run_is_judged_on_what_it_has(self) -> None:
        self.parts = {"ucx": [self.line("ucx", w, case="single", bytes=64) for w in (OURS, UCX)]}
        self.report(1, "3 of 3 absent")
        self.assertEqual(self.report(0, r"alone \(64 B\).* met", "--partial").count(" met |"), 1)
        del self.parts["ucx"][1]
        self.report(1, "1 of 1 absent", "--partial")
        self.parts["ucx"].clear()
        self.report(1, "nothing was measured", "--partial")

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
        self.expect(1, "30 of 30 absent", "report.py", "--plots", "plots", ".", *self.parts)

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
        counts = {"delivery": 3000, "rendezvous": 4000} | counts
        lines: list[Line] = [
            {"provider": OURS, "case": case, "bytes": size, "user": counts[name]}
            for name, (case, size) in CASES.items()
            if name in counts
        ]
        self.write("now", lines)
        self.expect(status, pattern, "gate.py", *arguments, "now", "baseline")

    def test_small_changes_pass(self) -> None:
        self.gate(0, r"\+4.9%(?s:.*)-4.8%", "gcc", single=1049, stream=476)

    def test_a_rise_fails(self) -> None:
        self.gate(1, "dearer.*--renew-baseline", "gcc", single=1051, stream=500)
        self.gate(1, "dearer", "gcc", single=900, stream=526)
        self.gate(1, "dearer", "gcc", single=1000, stream=500, delivery=3151)
        self.gate(1, "dearer", "gcc", single=1000, stream=500, rendezvous=4201)

    def test_a_fall_asks_for_renewal(self) -> None:
        self.gate(1, "cheaper.*--renew-baseline", "gcc", single=1000, stream=474)

    def test_another_toolchain_is_not_judged(self) -> None:
        self.gate(77, "baseline is for gcc, and this is clang", "clang", single=2000, stream=500)

    def test_an_absent_count_fails(self) -> None:
        self.gate(1, "no user-space count for the case stream", "clang", single=1000)
        failure: Line = {"provider": OURS, "case": "single", "status": 139}
        self.write("now", [{"provider": OURS, "case": "single", "bytes": 64, "user": 1000}, failure])
        self.expect(1, "case single, or it failed", "gate.py", "gcc", "now", "baseline")

    def test_a_damaged_baseline_fails(self) -> None:
        (self.folder / "baseline").write_text("{}")
        self.gate(1, "not a baseline", "gcc", single=1000, stream=500)


class Storage(ProgramTest):
    def judge(self, status: int, pattern: str, *rows: tuple[float, float, float]) -> None:
        """Each row has three runs of ours, beside a Linux that always gives 100 MB/s."""
        (self.folder / OURS).write_text(
            "".join(
                f"nvme plain read 4096 {depth} {rate} 1\nnvme linux read 4096 {depth} 100 1\n"
                for depth, rates in enumerate(rows, 1)
                for rate in rates
            )
        )
        self.expect(status, pattern, "tables.py", "storage")

    def test_a_row_is_its_median(self) -> None:
        self.judge(0, r"2 rows \(nvme random read, 4 KiB, depth 1\): 0.990", (50, 99, 100), (104,) * 3)
        self.judge(1, "0.970; the goal of 0.98 is MISSED", (97, 200, 97), (110,) * 3)

    def test_the_mean_has_to_be_above_one(self) -> None:
        self.judge(1, "mean: 0.995; the goal of more than 1 is MISSED", (99,) * 3, (100,) * 3)
