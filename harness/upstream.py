"""make upstream-tests: the kernel's own tests, on the stock kernel and on ours."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import guest, kernel, tree
from .bench.report import table
from .common import BUILD, Failure, logged, step

OUT = BUILD / "guest/upstream"
NODES = [guest.Node(cpus=1, mib=2048), guest.Node(cpus=1, mib=2048)]

# Some of the tests are endurance runs. What they print in this time still counts.
SECONDS_EACH = 60

# Many depend on timing, which emulation upsets. Worse means worse every time.
ATTEMPTS = 3

PCRYPT = "pcrypt(rfc4106(gcm(aes)))"
SETUP = guest.SWAP + guest.DISK + """
    mkdir /disk /dev/shm; mount -t ext4 /dev/zram1 /disk; cd /disk
    mount -t tmpfs tmpfs /dev/shm
    if [ -e /sys/kernel/debug/unmap_min_pages ]; then
        echo 64 >/sys/kernel/debug/unmap_min_pages
        echo 1 >/sys/kernel/debug/release_bulk_min_pages
        echo 640 >/sys/kernel/debug/populate_min_pages
    fi
    pcrypt() { grep -A5 '^driver *: pcrypt(' /proc/crypto | grep 'selftest *: passed'; }
"""

# For each command, whether it and each test that it names passed.
Results = dict[str, dict[str, bool]]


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


def run(stock: bool, tests: Sequence[Path], commands: Sequence[str], attempt: int = 1) -> Results:
    def line(command: str) -> str:
        limit = "" if command == "pcrypt" else f"timeout -s KILL {SECONDS_EACH} "
        return f"echo; echo '@@ {command}'; {limit}{command} && echo '@passed' || true\n"

    boot = guest.Boot(
        "upstream-stock" if stock else f"upstream-patched-{attempt}",
        kernel.build("bench", stock=stock), NODES,
        SETUP + "".join(map(line, commands)) + "grep unmap_parallel /proc/vmstat || true",
        f"quiet cryptomgr.notests=0 tcrypt.mode=0 tcrypt.alg={PCRYPT} tcrypt.type=3", tests,
        timeout=300 + SECONDS_EACH * len(commands))
    text = guest.run(boot).output
    # The few programs that are tried again may all be too small for helpers.
    if not stock and attempt == 1 and not re.search(r"^unmap_parallel [1-9]", text, re.M):
        raise boot.failure("unmapped nothing in parallel")

    results: Results = {}
    for part in text.split("\n@@ ")[1:]:
        command, _, printed = part.partition("\n")
        results[command] = {"": "@passed" in printed}
        for failed, number, rest in re.findall(r"^(not )?ok (\d+)(.*)", printed, re.M):
            results[command][number] = not failed and not re.search("(?i)# *SKIP", rest)
    return results


def worse(stock: Results, patched: Results) -> list[str]:
    """The commands with a test that passes on stock, and fails or skips when patched."""
    return [command for command, tests in patched.items()
            if any(stock[command].get(name) and not passed for name, passed in tests.items())]


def main() -> None:
    kernel.build("bench", stock=False)
    tests = build_tests()
    commands = ["pcrypt", *all_commands(tests)]
    step(f"Running {len(commands)} test programs on both kernels")
    with ThreadPoolExecutor() as pool:
        stock, patched = pool.map(lambda stock: run(stock, tests, commands), (True, False))
    if not stock["pcrypt"][""]:
        raise Failure("pcrypt was not tested, even on the stock kernel")

    for attempt in range(2, ATTEMPTS + 1):
        if again := worse(stock, patched):
            step(f"Trying again: {', '.join(again)}")
            patched |= run(False, tests, again, attempt)

    print(table("The kernel's own tests", ["Kernel", "Programs that pass", "Tests that pass"], (
        [name, f"{sum(one[''] for one in results.values())} of {len(results)}",
         str(sum(passed for one in results.values() for test, passed in one.items() if test))]
        for name, results in (("stock", stock), ("patched", patched)))))
    if worse(stock, patched):
        raise Failure(f"worse than on the stock kernel: {', '.join(worse(stock, patched))}\n"
                      "The output is in build/logs/upstream-patched-*.output.log")
    step("No result is worse than on the stock kernel")
