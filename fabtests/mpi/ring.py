# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Passes large messages round a ring, and checks them, until a file appears.

Usage: mpirun -n RANKS python3 -m mpi4py ring.py

After its first round each rank leaves its PID in the file pid.RANK. The job
ends once there is a file named "finish".
"""
import os
from pathlib import Path

from mpi4py import MPI

SIZE = 256 << 10

world = MPI.COMM_WORLD
following = (world.rank + 1) % world.size
previous = (world.rank - 1) % world.size
received = bytearray(SIZE)


def payload(rank, number):
    return bytes([(rank + number * world.size) % 251]) * SIZE


rounds = 0
while not world.bcast(Path("finish").exists()):
    world.Sendrecv(payload(world.rank, rounds), following, recvbuf=received, source=previous)
    if received != payload(previous, rounds):
        raise RuntimeError(f"FAILED on rank {world.rank}: round {rounds}")
    if not rounds:
        Path(f"pid.{world.rank}").write_text(f"{os.getpid()}\n")
    rounds += 1
if world.rank == 0:
    print(f"All checks passed on {world.size} ranks, in {rounds} rounds.")
