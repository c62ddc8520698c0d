"""make stress: race large unmaps against everything else that touches pages."""

import random
import re
from pathlib import Path

from .. import guest, kernel, programs
from ..common import ROOT, Failure, positive_option, step

NODES = [guest.Node(cpus=2, mib=3072), guest.Node(cpus=2, mib=1536)]


def run(built: Path, seed: int, seconds: int) -> str:
    job = f"SEED={seed} DURATION={seconds}\n" + (ROOT / "harness/stress/job.sh").read_text()
    boot = guest.Boot("stress", built, NODES, job, "movablecore=1G",
                      [programs.build("harness/stress/worker.c")], timeout=seconds + 600)
    try:
        text = guest.run(boot).output
        if not re.search(r"^unmap_parallel [1-9]", text, re.M):
            raise boot.failure("unmapped nothing in parallel")
    except Failure as failure:
        raise Failure(f"{failure}\nTo repeat it: make stress SEED={seed} DURATION={seconds}")
    return text


def main() -> None:
    seed = positive_option("SEED", default=random.randint(1, 10**6), limit=10**6)
    seconds = positive_option("DURATION", default=600, limit=7 * 24 * 3600)
    built = kernel.build("debug")
    step(f"Stressing the debug kernel for {seconds} s with seed {seed}")
    print(run(built, seed, seconds), end="")
