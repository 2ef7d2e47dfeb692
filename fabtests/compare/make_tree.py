"""Usage: make_tree.py FOLDER COUNT

Makes a tree of so many files, with odd names, links and holes. It is the same
each time. Most files are small, as in a source tree.
"""

import os
import random
import sys

ODD_NAMES = [b"plain", b"a b", b"-n", b"100%25?&#", "é漢".encode(), b"bad\xff",
             b"line\nbreak", b"\x1b[2J", b"back\\slash", b"...", b"x" * 240]
FILES_PER_FOLDER = 40
PAGE = 4096


def write_file(path: bytes, number: int, chance: random.Random) -> None:
    with open(path, "wb") as file:
        if number % 50 == 3:
            file.seek(64 * PAGE)
            file.write(chance.randbytes(PAGE))
            file.truncate(128 * PAGE)
        elif number % 200 == 7:
            file.write(chance.randbytes(600000))
        elif number % 25:
            file.write(chance.randbytes(int(chance.expovariate(1 / 6000))))
    os.chown(path, number % 3 == 0, number % 5 == 0)
    os.chmod(path, chance.choice([0o644, 0o644, 0o600, 0o755, 0o444, 0o4755]))


def make_tree(top: bytes, count: int) -> None:
    chance = random.Random(1)
    folders = [top]
    last_file = b""
    os.mkdir(top)
    for number in range(count):
        name = b"%s %d" % (chance.choice(ODD_NAMES), number)
        if number % FILES_PER_FOLDER == 0:
            folders.append(os.path.join(chance.choice(folders), name[-20:] + b".d"))
            os.mkdir(folders[-1], chance.choice([0o755, 0o700]))
        path = os.path.join(folders[-1], name)
        if number % 20 == 9:
            os.symlink(chance.choice([b"../missing", b"/etc", name + b"~"]), path)
        elif number % 40 == 21:
            os.link(last_file, path)
        else:
            write_file(path, number, chance)
            last_file = path
        os.utime(path, ns=(0, 10**18 + number), follow_symlinks=False)


if __name__ == "__main__":
    make_tree(os.fsencode(sys.argv[1]), int(sys.argv[2]))
