"""Times on the host's own CPUs, through User-Mode Linux."""

import contextlib
import platform
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .. import guest, programs, uml
from ..common import Failure, output, step
from ..report import in_turn, median, ratio, table
from .cases import CMDLINES, CONTROL, IN_A_CGROUP, OFF, PATCHED, STOCK, Case, medians

MIB = 512
INIT_GIB = 16
INIT = f"Deferred init of {INIT_GIB} GiB"
# The first touch of the machine's memory would be the host's page fault.
MACHINE_MIB = 768
WARM_UP = f"teardown populate 4k {MACHINE_MIB - 64} >/dev/null\n"

HOST, LIMIT, PAIR = "Host's kernel", "Limit", "Two processes"
ZERO, PASS = "limit-zero", "limit-pass"


@dataclass(frozen=True)
class Call:
    name: str
    operation: str
    memory: str
    limit: str = ""
    mib: float = MIB
    repeats: int = 3

    def command(self) -> str:
        return Case(self.operation, self.memory, self.mib, repeats=self.repeats).command()


# Those with scattered memory are last, as they leave it to whatever follows.
LARGE = [
    Call("Populating", "populate", "4k", ZERO),
    Call("`mlock()`", "populate", "mlocked", ZERO),
    Call("Pinning for io_uring", "pin-io_uring", "4k", ZERO),
    Call("Populating a memfd", "populate", "memfd", ZERO),
    Call("`fallocate()` of a memfd", "fallocate", "memfd", ZERO),
    Call("`munmap()`", "munmap", "4k", PASS),
    Call("`MADV_DONTNEED`", "dontneed", "4k", PASS),
    Call("Exit", "exit", "4k", PASS),
    Call("Exit, with a memfd", "exit", "memfd", PASS),
    Call("A kill, and unpinning", "kill-pinned-io_uring", "4k", PASS),
    Call("Truncating a memfd", "truncate-memfd", "4k", PASS),
    Call("`fork()`", "fork", "4k", PASS),
    Call("The exit of its child", "child-exit", "4k", PASS),
    Call("`munmap()`, scattered", "munmap", "scattered", PASS),
    Call("`fork()`, scattered", "fork", "scattered", PASS),
]
SMALL = [Call(f"{call.name}, {size}", call.operation, call.memory, mib=mib, repeats=31)
         for call in LARGE if call.operation in ("populate", "munmap", "truncate-memfd")
         and call.memory in ("4k", "memfd")
         for size, mib in (("12 KiB", 12 / 1024), ("96 KiB", 96 / 1024), ("7 MiB", 7))]

# Nanoseconds for each page, by the name of a call.
Round = dict[str, float]


def per_page(text: str, calls: Sequence[Call]) -> Round:
    rows = medians(text, [call.repeats for call in calls])
    return {call.name: row.wall / (row.mib * 256) for call, row in zip(calls, rows)}


def boot(which: str, cpus: int, mib: int, job: str = "") -> guest.Result:
    return uml.run(guest.Boot(
        f"native-{which.replace(' ', '-')}-{cpus}", uml.build(which in (STOCK, CONTROL)),
        [guest.Node(cpus, mib)], job, CMDLINES.get(which, ""), [programs.teardown()]))


def deferred_init(which: str, cpus: int) -> Round:
    console = boot(which, cpus, INIT_GIB * 1024).console
    ((pages, ns),) = re.findall(r"timed init: (\d+) pages, (\d+) ns", console)
    return {INIT: int(ns) / int(pages)}


def in_uml(which: str, cpus: int, calls: Sequence[Call]) -> Round:
    job = IN_A_CGROUP + WARM_UP + "".join(f"{call.command()}\n" for call in calls)
    return per_page(boot(which, cpus, MACHINE_MIB, job).output, calls)


def in_a_pair() -> Round:
    """Two processes, each with a CPU and half of the memory. The slower one counts."""
    halves = [replace(call, mib=call.mib / 2) for call in LARGE]
    job = IN_A_CGROUP + WARM_UP + "mkfifo /tmp/meet\n" + "".join(
        f"MEET=r taskset 1 {call.command()} >>/first &\n"
        f"MEET=w taskset 2 {call.command()} >>/second\nwait $!\n" for call in halves)
    text = boot(PATCHED, 2, MACHINE_MIB, f"{job}cat /first; echo next; cat /second").output
    first, second = (per_page(part, halves) for part in text.split("next"))
    return {name: max(first[name], second[name]) / 2 for name in first}


def on_host(call: Call) -> float:
    _, *args = call.command().split()
    return per_page(output([*uml.on_cpus(1), programs.teardown(), *args]), [call])[call.name]


def hosts_kernel() -> Round:
    times = {}
    for call in LARGE:
        # An ordinary user may not lock or pin this much.
        with contextlib.suppress(Failure):
            times[call.name] = on_host(call)
    return times


def limits() -> Round:
    least = {call.name: Call("", call.limit, "scattered" if call.memory == "scattered" else "4k")
             for call in LARGE}
    least[INIT] = Call("", "limit-write-structs", "4k", mib=INIT_GIB * 1024)
    times = {call: on_host(call) for call in set(least.values())}
    return {name: times[call] for name, call in least.items()}


def whole(which: str, cpus: int) -> Round:
    return deferred_init(which, cpus) | in_uml(which, cpus, SMALL * (cpus == 1) + LARGE)


def two(which: str) -> str:
    return f"{which}, 2 CPUs"


# After the boot, stock has no use for a second CPU.
COLUMNS: dict[str, Callable[[], Round]] = {
    **{which: partial(whole, which, 1) for which in (STOCK, PATCHED, CONTROL)},
    two(STOCK): partial(deferred_init, STOCK, 2),
    two(PATCHED): partial(whole, PATCHED, 2),
    two(OFF): partial(in_uml, OFF, 2, LARGE),
    PAIR: in_a_pair, HOST: hosts_kernel, LIMIT: limits,
}


def measure(columns: Mapping[str, Callable[[], Round]], runs: int
            ) -> dict[tuple[str, str], list[float]]:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for stock in (True, False):
        uml.build(stock)
    for run in range(runs):
        step(f"Timing on this machine's CPUs: round {run + 1} of {runs}")
        for column in in_turn(list(columns), run):
            for name, ns in columns[column]().items():
                times[name, column].append(ns)
    return times


def tables(times: dict[tuple[str, str], list[float]]) -> str:
    def ns(name: str, column: str) -> str:
        return median(times[name, column]) if times[name, column] else "-"

    def gain(name: str, before: str, after: str) -> str:
        return ratio(times[name, before], times[name, after]) if times[name, after] else "-"

    def on_one(name: str) -> list[str]:
        return [name, ns(name, STOCK), ns(name, PATCHED), gain(name, STOCK, PATCHED),
                gain(name, STOCK, CONTROL)]

    def on_two(name: str) -> list[str]:
        stock = two(STOCK) if name == INIT else STOCK
        return [name, ns(name, stock), ns(name, two(PATCHED)), gain(name, stock, two(PATCHED)),
                gain(name, stock, two(OFF)), gain(name, PATCHED, two(PATCHED)),
                gain(name, PATCHED, PAIR)]

    names = [INIT, *(call.name for call in LARGE)]
    how = f"median ns for each 4 KiB in {len(times[INIT, STOCK])} boots"
    header = ["Call", STOCK, PATCHED, "Faster"]
    return "\n".join([
        table(f"One real CPU, {MIB} MiB: {how}", [*header, "Control", LIMIT, HOST],
              ([*on_one(name), ns(name, LIMIT), ns(name, HOST)] for name in names)),
        table(f"Two real CPUs, {MIB} MiB: {how}",
              [*header, "With helpers off", "Over one CPU", PAIR], map(on_two, names)),
        table(f"One real CPU, small calls: {how}", [*header, "Control"],
              (on_one(call.name) for call in SMALL))])


def compare(runs: int) -> str:
    return tables(measure(COLUMNS, runs))


def machine() -> str:
    """A hypervisor may give many generations of a CPU one name."""
    cpu = dict(re.findall(r"^ *(.*?): +(.*)", output(["lscpu"]), re.M))
    return (f"in User-Mode Linux, on {cpu['Model name']} (family {cpu['CPU family']}, "
            f"model {cpu['Model']}) under Linux {platform.release().split('-')[0]}")
