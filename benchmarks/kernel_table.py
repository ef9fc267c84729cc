"""Tabulates each CUDA kernel's registers, shared memory, occupancy on an H100, and blocks.

scripts/kernel-table builds the program and the compiler's log that it reads.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from workloads import BATCHED, GPU_EPISODES_FACTOR, SHAPES, Shape

TABLE_SHAPES = {
    **{
        name: SHAPES[name]._replace(episodes=SHAPES[name].episodes * GPU_EPISODES_FACTOR)
        for name in BATCHED
    },
    "wide": SHAPES["wide"],
    "large classes": Shape(1, 2, 100_000, 0, 384),
}

# What one multiprocessor of compute capability 9.0 has, and the steps in which it is handed out.
WARPS, BLOCKS, SCHEDULERS, REGISTERS, SHARED_BYTES = 64, 32, 4, 65_536, 228 * 1024
REGISTER_STEP, SHARED_STEP, SHARED_RESERVED = 256, 128, 1024


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def occupancy(registers: int, threads: int, shared_bytes: int) -> float:
    warps = threads // 32
    by_registers = REGISTERS // SCHEDULERS // round_up(32 * registers, REGISTER_STEP) * SCHEDULERS
    by_memory = SHARED_BYTES // round_up(shared_bytes + SHARED_RESERVED, SHARED_STEP)
    return min(WARPS // warps, by_registers // warps, by_memory, BLOCKS) * warps / WARPS


def output_of(*command: object, text: str | None = None) -> str:
    return subprocess.check_output(list(map(str, command)), input=text, text=True)


def short_name(signature: str) -> str:
    plain = re.sub(r"void |wfsl::|cuda::|\(anonymous namespace\)::|_kernel", "", signature)
    return re.sub(r"<float>|, float", "", plain.partition("(")[0])


def main(program: Path, log: Path) -> None:
    compiled = output_of("c++filt", text=log.read_text())
    entries = re.findall(r"entry function '(.*?)'.*?Used (\d+) registers", compiled, re.DOTALL)
    registers = {short_name(name): int(count) for name, count in entries}
    symbols = re.findall(r"^(\w+) [tT] (.*)", output_of("nm", "--demangle", program), re.MULTILINE)
    names = {int(address, 16): short_name(name) for address, name in symbols}

    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for title, shape in TABLE_SHAPES.items():
        seen = set()
        for line in output_of(program, *shape).splitlines():
            address, *sizes = line.split()
            name, (blocks, threads, shared) = names[int(address, 16)], map(int, sizes)
            if (name, threads) in seen:  # Later batches, and other ops, launch it in the same way.
                continue
            seen.add((name, threads))
            share = occupancy(registers[name], threads, shared)
            cell = f"{blocks:,} x {threads}, {shared / 1024:.0f} KiB, {share:.0%}"
            cells[name][title].append(cell)

    print("| kernel | registers |", " | ".join(TABLE_SHAPES), "|")
    print("| --- " * (2 + len(TABLE_SHAPES)) + "|")
    for name, row in sorted(cells.items()):
        launches = ("; ".join(row[title]) for title in TABLE_SHAPES)
        print(f"| `{name}` | {registers[name]} |", " | ".join(launches), "|")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
