"""The make targets."""

import os
import sys
from collections.abc import Callable

from . import apply, arch, deb, demo, export, follow, guest, kernel, lint, portability, programs
from . import qemu, rpm, stress, tree, upstream, workloads
from .bench.main import main as bench
from .common import ROOT, Failure, step


def pytest(*names: str, without: str = "") -> None:
    # Build first, where progress can be seen.
    kernel.build("debug")
    programs.selftests()
    qemu.program()
    step("Running the tests")
    os.execv(sys.executable, [sys.executable, "-m", "pytest", "-k", os.environ.get("ONLY", ""),
                              "-n2", "--dist=loadgroup",
                              *[f"--deselect=tests/{without}"] * bool(without),
                              *(f"{ROOT}/tests/{name}" for name in names)])


def test() -> None:
    if arch.current() == arch.X86_64:
        pytest(".")
    # The others test the harness, or need persistent memory. arm64 keeps its boot memory online.
    pytest("test_kunit.py", "test_boot.py", "test_memmap.py", "test_selftests.py",
           *["test_differential.py", "test_stress.py::test_short_stress"]
           * (arch.current() == arch.ARM64),
           without="test_boot.py::test_onlining_has_threads")


TARGETS: dict[str, Callable[[], object]] = {
    "demo": demo.main,
    "check": lambda: pytest("test_kunit.py::test_suites_pass", "test_check.py"),
    "test": test,
    "bench": bench,
    "workloads": workloads.main,
    "teardown": lambda: step(f"Built {programs.teardown()}"),
    "stress": stress.main,
    "deb": deb.main,
    "rpm": rpm.main,
    "upstream-tests": upstream.main,
    "lint": lint.main,
    "portability": portability.main,
    "patches": export.main,
    "apply": apply.main,
    "unapply": apply.take_off,
    "follow": follow.main,
    "tree": tree.patched,
    "save": tree.save,
    "discard": tree.discard,
}
CROSS_BUILT = ("test", "stress", "teardown", "deb", "rpm", "portability")


def check_arch(target: str) -> None:
    if target in ("patches", "apply", "unapply", "follow", "tree", "save", "discard"):
        # Kernel developers export it, and these work for every architecture.
        os.environ.pop("ARCH", None)
    elif arch.current() != arch.X86_64 and target not in CROSS_BUILT:
        raise Failure(f"make {target} is only for x86-64")


def main() -> None:
    try:
        check_arch(sys.argv[1])
        guest.accel()
        TARGETS[sys.argv[1]]()
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


main()
