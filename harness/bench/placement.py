"""The share of pages that are freed by a CPU of their own node."""

import re
from collections.abc import Sequence

from .. import guest, programs
from ..guest import Node
from ..kernel import build
from ..report import table

NODES = [Node(cpus=4, mib=1024)] * 4
MIB = 128
PAGE = 4096
TRACING = "/sys/kernel/tracing"


def local_pages(memory: str, first: int, pages: range, node: int) -> int:
    """How many of these virtual pages, of a mapping that starts at first, are on node."""
    if memory == "interleaved":
        return sum(page % len(NODES) == node for page in pages)
    run = (MIB << 20) // PAGE // len(NODES)
    return len(range(max(pages.start, first + node * run),
                     min(pages.stop, first + (node + 1) * run)))


def local_shares(memories: Sequence[str], runs: int) -> dict[str, list[float]]:
    """Where each page is follows from its address, and who freed it from the trace."""
    # The debug kernel is slow, so an eighth of the memory stands in for 1 GiB.
    job = "echo 2048 >/sys/kernel/debug/unmap_min_pages\n" + runs * "".join(
        f"echo >{TRACING}/trace; teardown --raw munmap {memory} {MIB}; cat {TRACING}/trace\n"
        for memory in memories)
    text = guest.run(guest.Boot(
        "placement", build("debug"), NODES, job,
        "trace_event=padata:padata_chunk sysctl.vm.populate_threads=1",
        [programs.teardown()], timeout=300 + 200 * runs * len(memories))).output

    shares: dict[str, list[float]] = {memory: [] for memory in memories}
    for run in text.split("teardown munmap ")[1:]:
        memory, _, _, _, address = run.split()[:5]
        local = sum(
            local_pages(memory, int(address, 16) // PAGE,
                        range(int(start, 16) // PAGE, int(end, 16) // PAGE), int(node))
            for start, end, node in re.findall(r"start=(\w+) end=(\w+) .*cpu_node=(\d+)", run))
        shares[memory].append(local * PAGE / (MIB << 20))
    return shares


def shares(runs: int) -> str:
    """Only the debug kernel has tracing, and this measures no speed."""
    runs = min(runs, 3)
    found = local_shares(["node-runs", "interleaved"], runs)
    return table(f"Pages freed on their own node, with 16 CPUs on 4 nodes, in {runs} runs",
                 ["Memory", "Lowest", "Highest"],
                 ([memory, f"{min(values):.0%}", f"{max(values):.0%}"]
                  for memory, values in found.items()))
