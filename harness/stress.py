"""make stress: race batches and jobs against everything else that touches pages."""

import hashlib
import os
import random
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import arch, bases, differential, guest, kcsan, kernel, programs, stressors, tree
from .common import BUILD, ROOT, Failure, make, positive_option, selected, step

X86 = arch.current() == arch.X86_64

# All of the first lies below 4 GiB, which puts the movable zone on the second.
NODES = [guest.Node(cpus=2, mib=2048), guest.Node(cpus=2, mib=2560 if X86 else 1920)]
MEMORY = "movablecore=640M memmap=128M!1G" if X86 else "memhp_default_state=online_movable"

# arm64 cannot take its boot memory offline, so its movable zone is plugged in.
VIRTIO_MEM = ("-m", "maxmem=8G", "-object", "memory-backend-ram,id=plug,size=640M,reserve=off",
              "-device", "virtio-mem-pci,memdev=plug,node=1,requested-size=640M,addr=05.0")
AWAIT_VIRTIO_MEM = """
    until [ "$(grep -x Movable /sys/devices/system/memory/*/valid_zones | wc -l)" = 5 ]; do
        sleep 1
    done
"""

# Before there was lazy preemption, servers had none.
LAZY = "none" if "lazy-preemption" in bases.CURRENT.lacks else "lazy"

# The kernels that share the time. The newest offers only these preemption models on x86.
GUESTS = {
    "full": ("debug", "preempt=full"),
    "lazy": ("debug", f"preempt={LAZY} init_on_free=1"),
    "races": ("races", "preempt=full kcsan.early_enable=1"),
    "rt": ("rt", "kcsan.early_enable=1"),
}

# These take their turns too, on the debug kernel.
DIFFERENTIAL, STRESSORS = "differential", "stressors"
NAMES = [*GUESTS, DIFFERENTIAL, STRESSORS] if X86 else ["full", "lazy", DIFFERENTIAL]

# What one of Debian's stressors takes, with its start and its end.
STRESSOR_SECONDS = 16

# The shortest that the kernel accepts: 3 s for RCU, and 2 s for a soft lockup.
SHORT_TIMEOUTS = "rcupdate.rcu_cpu_stall_timeout=3 watchdog_thresh=1"

# A stall ends the guest at once, with a list of its tasks and timers. 6.12 has no panic_sys_info=.
EXPLAIN_STALLS = "sysctl.kernel.panic_on_rcu_stall=1 panic_print=0x5"

# A run that is cut short loses no more than one piece.
PIECE_SECONDS = 600
MAX_SEED = 10**6
JOURNALS = BUILD / "stress"
SCRIPT = ROOT / "harness/programs/stress.sh"


def command(names: Sequence[str], seed: int, seconds: int) -> str:
    return (f"{make('stress')} ONLY={','.join(names)} SEED={seed} DURATION={seconds}"
            + f" ARCH={arch.current().name}" * (not X86))


def race(name: str, seed: int, seconds: int) -> str:
    config, cmdline = GUESTS[name]
    built = kernel.build(config)
    # A scheduler that throttles tasks inside the kernel deadlocks with PREEMPT_RT: the timer
    # that would let one run again can wait behind a lock that it holds.
    quotas = config != "rt" or "task-throttling" not in bases.CURRENT.lacks
    job = (f"SEED={seed} DURATION={seconds} QUOTAS={str(quotas).lower()}\n"
           + guest.SWAP + guest.DISK + guest.KSM + guest.RENICE_KHUGEPAGED
           + guest.VFIO + AWAIT_VIRTIO_MEM * (not X86)
           + (guest.SOFT_ROCE + guest.VDPA) * (X86 and config == "debug") + SCRIPT.read_text())
    boot = guest.Boot(f"stress-{name}", built, NODES, job,
                      f"{MEMORY} {guest.VDPA_CMDLINE} {EXPLAIN_STALLS} {cmdline}",
                      [programs.worker(), *programs.iproute2() * X86],
                      qemu_args=guest.VFIO_MACHINE + VIRTIO_MEM * (not X86),
                      timeout=seconds + 900, tolerated="BUG: KCSAN")
    result = guest.run(boot)
    if "kcsan" in cmdline and "kcsan: enabled early" not in result.console:
        raise boot.failure("ran with KCSAN off")
    for found in kcsan.our_races(kcsan.our_functions(), result.console):
        raise boot.failure(f"warned: {found}")
    for job in ("unmap", "populate", "fork"):
        helped = re.search(rf"^{job}_parallel [1-9]", result.output, re.M)
        if bool(helped) == (config == "rt"):
            raise boot.failure(f"had {'a' if helped else 'no'} parallel {job}")
    wanted = "cow_ksm" + r"|batch_(?:filled\w*|mapped|evicted)" * arch.has("BATCHED_FILL")
    for idle in re.findall(rf"^({wanted}) 0", result.output, re.M):
        raise boot.failure(f"left {idle} at 0")
    return result.output


def run(name: str, seed: int, seconds: int) -> int:
    """One piece. Returns the seconds that it really took, without building."""
    built = kernel.build(GUESTS.get(name, ["debug"])[0])
    step(f"Stress: {name}, for {seconds} s with seed {seed}")
    began = time.monotonic()
    try:
        if name == DIFFERENTIAL:
            dice = random.Random(seed)
            while time.monotonic() < began + seconds:
                differential.check(built, dice.randint(1, MAX_SEED))
        elif name == STRESSORS:
            count = min(seconds // STRESSOR_SECONDS + 1, len(stressors.STRESSORS))
            names = sorted(random.Random(seed).sample(stressors.STRESSORS, count))
            stressors.run([*names, stressors.TRINITY], seed)
        else:
            print(race(name, seed, seconds), end="", flush=True)
    except Failure as failure:
        raise Failure(f"{failure}\nTo repeat it: {command([name], seed, seconds)}") from None
    return round(time.monotonic() - began)


def stalls(name: str) -> None:
    """The checkers make each of these last for longer than the time-outs."""
    config, cmdline = GUESTS[name]
    job = ("teardown exit 4k 384; teardown exit memfd 256; teardown munmap thp 1024; "
           "teardown uffd-copy-whole 4k 384")
    step(f"Booting 16 GiB and unmapping with short time-outs ({name})")
    guest.run(guest.Boot(
        f"stalls-{name}", kernel.build(config), [guest.Node(2, 16384)], job,
        f"{SHORT_TIMEOUTS} {cmdline}", [programs.teardown()], timeout=900,
        tolerated="BUG: KCSAN"))


def pieces(names: Sequence[str], seed: int, seconds: int) -> Iterator[tuple[str, int, int]]:
    """The arguments of run(). The guests take turns, and each turn has the next seed."""
    each = max(seconds // len(names), 1)
    for turn, start in enumerate(range(0, each, PIECE_SECONDS)):
        for name in names:
            yield name, (seed + turn - 1) % MAX_SEED + 1, min(each - start, PIECE_SECONDS)


def journal_of(*run: object) -> Path:
    """Where a run lists the pieces that have passed. It is another if any code has changed."""
    inputs = [*sorted(SCRIPT.parent.glob("*.*")), *sorted(kernel.CONFIGS.iterdir())]
    text = repr([run, arch.current(), tree.fingerprint(), [path.read_text() for path in inputs]])
    JOURNALS.mkdir(parents=True, exist_ok=True)
    return JOURNALS / hashlib.sha256(text.encode()).hexdigest()[:16]


def main() -> None:
    if arch.current() == arch.ARM64_64K:
        raise Failure("make stress needs 4 KiB pages")

    seed = positive_option("SEED", default=random.randint(1, MAX_SEED), limit=MAX_SEED)
    seconds = positive_option("DURATION", default=600, limit=7 * 24 * 3600)
    names = selected(NAMES)
    step(f"If this is cut short, go on with: {command(names, seed, seconds)}")

    journal = journal_of(names, seed, seconds)
    journal.touch()
    passed = [line.partition(":")[0] for line in journal.read_text().splitlines()]
    for piece in pieces(names, seed, seconds):
        line = "{}, seed {}, {} s".format(*piece)
        if line in passed:
            step(f"Passed before: {line}")
            continue
        took = run(*piece)
        with journal.open("a") as file:
            print(f"{line}: took {took} s", file=file, flush=True)
            os.fsync(file)

    for name in names:
        if name in GUESTS:
            stalls(name)
    print(f"These pieces passed:\n{journal.read_text()}", end="")
    journal.unlink()
