#!/usr/bin/env python3
"""Reads the float32 CUDA kernels' machine code with cuobjdump, and prints a table. Needs no GPU."""

import argparse
import re
import subprocess
from collections import Counter
from pathlib import Path

from harness.tables import markdown

# As `Form` and `CudaKernel` number them. The forms with panels multiply on the tensor cores.
FORMS = ("gather", "grouped", "staged", "backward", "gather_jobs", "grouped_jobs", "bound_jobs")
KERNELS = {None: "wave", "1": "shared_tile", "2": "cached_tile"}
KERNEL = re.compile(r"(?:tile|wave)_kernelIf(?:LNS_10CudaKernelE([12])E)?LNS0_4FormE([0-6])E")
# Of one multiprocessor, from sm_80 on. Registers are given out in units of 8 for each thread.
REGISTERS, REGISTER_UNIT, WARPS, SCHEDULERS = 65536, 8, 64, 4
# A thread holds 4 rows and takes 4 edges at a time. The loop of single nodes is unrolled twice.
ALONE, GROUP_OF_EIGHT = 32, 128


def dump(option: str, library: Path, architecture: str) -> str:
    command = ["cuobjdump", option, "-arch", architecture, str(library)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def shortest_loops(code: str) -> dict[int, int]:
    """The instructions of the shortest loop with each number of multiply-adds."""
    listing = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\d )?(.*?);", code)
    instructions = [(int(address, 16), text) for address, text in listing]
    loops: dict[int, int] = {}
    for end, text in instructions:
        branch = re.match(r"BRA.* 0x([0-9a-f]+)", text)
        if branch and (start := int(branch[1], 16)) < end:
            body = Counter(op.split()[0] for at, op in instructions if start <= at <= end)
            loops[body["FFMA"]] = min(body.total(), loops.get(body["FFMA"], body.total()))
    return loops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="such as build/libdagmill.a")
    parser.add_argument("--architecture", default="sm_90")
    options = parser.parse_args()

    usage = dump("-res-usage", options.library, options.architecture)
    registers = dict(re.findall(r"Function (\S+):\s+REG:(\d+)", usage))
    rows = []
    for code in dump("-sass", options.library, options.architecture).split("Function : ")[1:]:
        name = code.split()[0]
        if not (match := KERNEL.search(name)):
            continue
        kernel = KERNELS[match[1]]
        allotted = -(-int(registers[name]) // REGISTER_UNIT) * REGISTER_UNIT
        warps = min(WARPS, REGISTERS // SCHEDULERS // (32 * allotted) * SCHEDULERS)
        form = FORMS[int(match[2])]
        multiply_adds = ALONE if form.startswith("gather") else GROUP_OF_EIGHT
        cost = shortest_loops(code)[multiply_adds] / multiply_adds
        rows.append([kernel, form, registers[name], f"{warps / WARPS:.0%}", f"{cost:.2f}"])
    header = ["Kernel", "Form", "Registers", "Occupancy", "Instructions a multiply-add"]
    print(markdown(header, sorted(rows)))


if __name__ == "__main__":
    main()
