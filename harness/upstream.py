"""make upstream-tests: the kernel's own tests and Debian's stressors, on stock and on ours."""

import math
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import guest, kernel, qemu, stress, stressors, tree
from .common import BUILD, LOGS, Failure, logged, positive_option, selected, step
from .report import table

OUT = BUILD / "guest/upstream"
NODES = [guest.Node(cpus=1, mib=2048), guest.Node(cpus=1, mib=2048)]

# Some of the tests are endurance runs. What they print in this time still counts.
SECONDS_EACH = 60

# Many depend on timing, which emulation upsets. A program whose results differ gets this
# many runs on both kernels, and is worse if chance would so rarely give its failures.
RUNS = 6
CHANCE = 0.05

PCRYPT = "pcrypt(rfc4106(gcm(aes)))"
SETUP = guest.SWAP + guest.DISK + guest.LOWEST_FLOORS + """
    mkdir /disk /dev/shm; mount -t ext4 /dev/zram1 /disk; cd /disk
    mount -t tmpfs tmpfs /dev/shm
    pcrypt() { grep -A5 '^driver *: pcrypt(' /proc/crypto | grep 'selftest *: passed'; }
"""

# For each run of a command, the tests that passed. "" is the program as a whole.
Results = dict[str, list[set[str]]]


def build_tests() -> list[Path]:
    source = tree.stock()
    headers = kernel.build("bench", stock=True) / "usr/include"
    kernel.make("Installing the kernel's headers", source, "bench", "headers", label="headers")
    OUT.mkdir(parents=True, exist_ok=True)
    suites = {"mm": ["all"], "cgroup": [f"{OUT}/test_cpu", f"{OUT}/test_memcontrol"]}
    for suite, targets in suites.items():
        logged(f"Building selftests/{suite}", f"upstream-{suite}",
               ["make", f"-j{os.cpu_count()}", "-C", source / "tools/testing/selftests" / suite,
                f"OUTPUT={OUT}", f"KHDR_INCLUDES=-isystem {headers}", "CC=gcc -static", *targets])
    return [path for path in OUT.iterdir() if path.is_file() and os.access(path, os.X_OK)]


def all_commands(tests: Sequence[Path]) -> list[str]:
    """What run_vmtests.sh runs, less its shell scripts, which need more than busybox."""
    script = (tree.stock() / "tools/testing/selftests/mm/run_vmtests.sh").read_text()
    found = re.findall(r"run_test \./([^$\\\n]*[^$\\\s])(?: \$\S*)?$",
                       script.replace("${uffd_stress_bin}", "./uffd-stress"), re.M)
    names = {path.name for path in tests}
    return [*dict.fromkeys(command for command in found if command.split()[0] in names),
            "test_cpu", "test_memcontrol"]


def run(stock: bool, tests: Sequence[Path], commands: Sequence[str], name: str) -> Results:
    def line(command: str) -> str:
        limit = "" if command == "pcrypt" else f"timeout -s KILL {SECONDS_EACH} "
        return f"echo; echo '@@ {command}'; {limit}{command} && echo '@passed' || true\n"

    boot = guest.Boot(
        f"upstream-{'stock' if stock else 'patched'}-{name}",
        kernel.build("bench", stock=stock), NODES,
        SETUP + "".join(map(line, commands)) + "egrep '^(unmap|fork)_' /proc/vmstat || true",
        f"quiet cryptomgr.notests=0 tcrypt.mode=0 tcrypt.alg={PCRYPT} tcrypt.type=3", tests,
        timeout=300 + SECONDS_EACH * len(commands))
    text = guest.run(boot).output
    # A few programs may all be too small for helpers.
    if not stock and name == "all" and not re.search(r"^unmap_parallel [1-9]", text, re.M):
        raise boot.failure("unmapped nothing in parallel")
    # Its forks are so small that most are over before a helper comes.
    if not stock and "cow" in commands and not re.search(r"^fork_(parallel|serial_alone) [1-9]",
                                                         text, re.M):
        raise boot.failure("made no job of a fork")

    results: Results = {}
    for part in text.split("\n@@ ")[1:]:
        command, _, printed = part.partition("\n")
        passed = set(re.findall(r"^ok (\d+)\b(?!.*# *(?i:SKIP))", printed, re.M))
        results.setdefault(command, []).append(passed | {""} if "@passed" in printed else passed)
    return results


def run_both(tests: Sequence[Path], commands: Sequence[str], name: str) -> list[Results]:
    step(f"Running {len(commands)} test programs on both kernels")
    # Two threads must not both unpack it.
    qemu.program()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda stock: run(stock, tests, commands, name), (True, False)))


def chance(passes: tuple[int, int], runs: int) -> float:
    """Of so few passes on the patched side, were the kernels alike: Fisher's exact test."""
    stock, patched = passes
    return sum(math.comb(runs, mine) * math.comb(runs, stock + patched - mine)
               for mine in range(patched + 1)) / math.comb(2 * runs, stock + patched)


def worst_test(stock: list[set[str]], patched: list[set[str]]) -> tuple[int, int]:
    """How often the test that looks worst for the patched kernel passed on each."""
    counts = [(sum(test in one for one in stock), sum(test in one for one in patched))
              for test in {""}.union(*stock)]
    return min(counts, key=lambda count: chance(count, len(stock)))


def compare(tests: Sequence[Path], commands: list[str], chosen: list[str]) -> None:
    stock, patched = run_both(tests, chosen, "all" if chosen == commands else "some")
    if "pcrypt" in stock and "" not in stock["pcrypt"][0]:
        raise Failure("pcrypt was not tested, even on the stock kernel")
    print(table("The kernel's own tests", ["Kernel", "Programs that pass", "Tests that pass"], (
        [name, f"{sum('' in one for one, in results.values())} of {len(results)}",
         str(sum(len(one - {""}) for one, in results.values()))]
        for name, results in (("stock", stock), ("patched", patched)))))

    if differ := [command for command in chosen if stock[command] != patched[command]]:
        more_stock, more_patched = run_both(tests, differ * (RUNS - 1), "again")
        counts = {command: worst_test(stock[command] + more_stock[command],
                                      patched[command] + more_patched[command])
                  for command in differ}
        print(table(f"Programs that differed: passes of their worst test in {RUNS} runs",
                    ["Program", "stock", "patched"],
                    ([command, *map(str, count)] for command, count in counts.items())))
        if worse := [command for command in differ if chance(counts[command], RUNS) < CHANCE]:
            raise Failure(f"worse than on the stock kernel: {', '.join(worse)}\n"
                          f"The output is in {LOGS}/upstream-*.output.log")


def main() -> None:
    seed = positive_option("SEED", default=1, limit=stress.MAX_SEED)
    tests = build_tests()
    commands = ["pcrypt", *all_commands(tests)]
    names = selected([*dict.fromkeys(command.split()[0] for command in commands),
                      "stress-ng", stressors.TRINITY])
    if chosen := [command for command in commands if command.split()[0] in names]:
        kernel.build("bench", stock=False)
        compare(tests, commands, chosen)
    if debians := (stressors.STRESSORS * ("stress-ng" in names)
                   + [stressors.TRINITY] * (stressors.TRINITY in names)):
        stressors.run(debians, seed)
    step("No result is worse than on the stock kernel")
