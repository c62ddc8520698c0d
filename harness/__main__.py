"""The make targets."""

import os
import sys
from collections.abc import Callable

from . import apply, bench, demo, guest, kernel, lint, portability, programs, stress, tree, upstream
from .common import ROOT, Failure, step


def test() -> None:
    # Build first, where progress can be seen.
    kernel.build("debug")
    programs.selftests()
    step("Running the tests")
    os.execv(sys.executable, [sys.executable, "-m", "pytest", str(ROOT / "tests"),
                              "-k", os.environ.get("ONLY", "")])


TARGETS: dict[str, Callable[[], object]] = {
    "demo": demo.main,
    "test": test,
    "bench": bench.main,
    "teardown": lambda: step(f"Built {programs.teardown()}"),
    "stress": stress.main,
    "upstream-tests": upstream.main,
    "lint": lint.main,
    "portability": portability.main,
    "patches": tree.export,
    "apply": apply.main,
    "tree": tree.patched,
    "save": tree.save,
    "discard": tree.discard,
}


def main() -> None:
    try:
        guest.accel()
        TARGETS[sys.argv[1]]()
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


main()
