# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Checks MPI as a Python program uses it.

Usage: mpirun -n RANKS python3 -m mpi4py check.py

mpi4py asks for MPI_THREAD_MULTIPLE and receives objects with matched probes.
The interpreter frees its buffers and reuses their addresses as it likes.
"""
import random
from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

SIZES = (0, 64, 3000, 20000, 65 << 10, (1 << 20) + 1)

world = MPI.COMM_WORLD
following = (world.rank + 1) % world.size
previous = (world.rank - 1) % world.size


def payload(rank, size, number=0):
    return random.Random(f"{rank} {size} {number}").randbytes(size)


def expect(condition, what):
    if not condition:
        raise RuntimeError(f"FAILED on rank {world.rank}: {what}")


def pass_objects(tag=0):
    for size in SIZES:
        request = world.isend([size, payload(world.rank, size, tag)], following, tag)
        received = world.recv(source=previous, tag=tag)
        request.wait()
        expect(received == [size, payload(previous, size, tag)], f"an object of {size} bytes")


def pass_buffers():
    for number, size in enumerate(SIZES * 2):
        received = bytearray(size)
        world.Sendrecv(payload(world.rank, size, number), following,
                       recvbuf=received, source=previous)
        expect(received == payload(previous, size, number), f"a buffer of {size} bytes")


def use_collectives():
    everyone = [payload(rank, 20000) for rank in range(world.size)]
    expect(world.allgather(everyone[world.rank]) == everyone, "allgather")
    expect(world.allreduce(world.rank + 1) == sum(range(world.size + 1)), "allreduce")


def use_threads():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(pass_objects, (1, 2, 3)))


def use_window():
    size = SIZES[-1]
    memory = bytearray(8 + size)
    window = MPI.Win.Create(memory, comm=world)
    sent, fetched, ticket = payload(world.rank, size), bytearray(size), array("q", [-1])

    window.Fence()
    window.Put(sent, following, 8)
    window.Fence(MPI.MODE_NOSUCCEED)
    expect(memory[8:] == payload(previous, size), "a put")

    window.Lock(following, MPI.LOCK_SHARED)
    window.Get(fetched, following, 8)
    window.Unlock(following)
    expect(fetched == sent, "a get")

    one = array("q", [1])
    window.Lock(0, MPI.LOCK_SHARED)
    window.Fetch_and_op(one, ticket, 0)
    window.Unlock(0)
    expect(sorted(world.allgather(ticket[0])) == list(range(world.size)), "the tickets")
    window.Free()


for check in pass_objects, pass_buffers, use_collectives, use_threads, use_window:
    check()
    world.Barrier()
if world.rank == 0:
    print(f"All checks passed on {world.size} ranks.", flush=True)
