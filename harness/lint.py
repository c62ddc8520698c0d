"""The static checks. One that cannot run has failed."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import bases, download, export, kernel, series, source, tree, uml
from .common import BUILD, ROOT, SHARED, Failure, logged, on_base, output, selected, step
from .series import git

# What checkpatch says of every patch here, by design.
CHECKPATCH_IGNORES = [
    "FILE_PATH_CHANGES",  # MAINTAINERS is updated, mostly through patterns.
]

# checkpatch knows upstream's SetPageFoo(), but takes __SetPageFoo() for a name of ours.
EXCUSED = [r"Avoid CamelCase: <__SetPage(Buddy|Reserved)>$",
           *bases.PINS[bases.CURRENT.pin].get("excused", "").strip().splitlines()]

# What has hunks of ours, and is not in the bench kernel.
ALSO_TOUCHED = ("PAGE_EXTENSION CGROUP_HUGETLB VDPA VHOST_MENU VHOST_VDPA MODULES FTRACE "
                "FUNCTION_TRACER DYNAMIC_FTRACE KALLSYMS_ALL LIVEPATCH")

# The kernel's scripts run the first python3 that they find.
THIS_PYTHON = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
               "PYTHONDONTWRITEBYTECODE": "1"}

INCLUDED_BY = {"kernel/sched/helper.c": "kernel/sched/build_utility.c",
               "mm/batch/shmem.c": "mm/shmem.c",
               **{f"mm/batch/{name}.c": "mm/page_alloc.c"
                  for name in ("free", "fresh", "rmqueue", "tails")}}


def files(*patterns: str) -> list[str]:
    names = git(ROOT, "-c", "safe.directory=*", "ls-files", "--cached", "--others",
                "--exclude-standard", *patterns).split()
    return [name for name in names if (ROOT / name).exists()]


def is_about_context(report: str) -> bool:
    """Upstream's own lines stay as they are, even below one that a patch has changed."""
    place = re.match(r"(.+\.patch):([1-9]\d*): ", report)
    return bool(place and Path(place[1]).read_text().split("\n")[int(place[2]) - 1][:1] == " ")


def checkpatch() -> None:
    command = ["perl", "scripts/checkpatch.pl", "--strict", "--terse", "--show-types",
               "--no-signoff", f"--ignore={','.join(CHECKPATCH_IGNORES)}"]
    patches = sorted(export.whole(BUILD / "checked", export.every_patch()).glob("*.patch"))
    if bases.CURRENT == bases.NEWEST:
        patches.append(uml.PATCH)
    # checkpatch runs this, and carries on if it cannot.
    output(["scripts/spdxcheck.py", "Makefile"], cwd=tree.PATCHED, env=THIS_PYTHON)

    try:
        output([*command, *patches], cwd=tree.PATCHED, env=THIS_PYTHON)
    except Failure as failure:
        reports = re.findall(r"^.*: (?:CHECK|WARNING|ERROR):.*", str(failure), re.M)
        if not reports:
            raise
        if left := [report for report in reports if not re.search("|".join(EXCUSED), report)
                    and not ("_ALIGNMENT" in report and is_about_context(report))]:
            raise Failure("\n".join(left)) from None
    # These are programs for user space, which has other names, functions and types.
    output([*command, "--ignore=PREFER_DEFINED_ATTRIBUTE_MACRO,AVOID_EXTERNS,ARRAY_SIZE",
            "--ignore=PREFER_KERNEL_TYPES,CAMELCASE",
            "--file", *(ROOT / name for name in files("harness/*.[ch]"))],
           cwd=tree.PATCHED, env=THIS_PYTHON)


def kernel_doc() -> None:
    """Older kernels have it elsewhere, and in Perl."""
    script = next(path for folder in ("tools/docs", "scripts")
                  if (path := tree.patched() / folder / "kernel-doc").exists())
    ours = [tree.PATCHED / name for name in series.our_files() if name.endswith((".c", ".h"))]
    output([script, "-none", "-Werror", *ours, *files("harness/*.[ch]")], env=THIS_PYTHON)


def sparse_program() -> Path:
    directory = SHARED / f"sparse-{bases.PINS['sparse']['sha256'][:12]}"
    if not directory.exists():
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            src = Path(scratch, "src")
            source.unpack(download.tarball("sparse"), src)
            logged("Building sparse", "sparse", ["make", "-j2", "sparse"], cwd=src)
            src.rename(directory)
    return directory / "sparse"


def our_lines() -> set[str]:
    """Every line that the series adds, as path:number."""
    lines: set[str] = set()
    for diff in git(tree.PATCHED, "diff", "-U0", "base").split("\n+++ b/")[1:]:
        name = diff.split("\n", 1)[0]
        for start, count in re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff, re.M):
            lines.update(f"{name}:{int(start) + i}" for i in range(int(count or 1)))
    return lines


def refuse_our_warnings(log: str) -> None:
    ours = our_lines()
    found = [match[0] for match in
             re.finditer(r"(?i)/linux/(\S+?:\d+)(:\d+)?: (warning|error).*", log)
             if match[1] in ours]
    if found:
        raise Failure("\n".join(found))


def touched_objects() -> list[str]:
    names = git(tree.patched(), "diff", "--name-only", "base", "--", "*.c").split()
    return sorted({INCLUDED_BY.get(name, name).removesuffix(".c") + ".o"
                   for name in names if "tests/" not in name})


def sparse_and_warnings() -> None:
    """Compile what the series touches with W=1 and sparse. Only our lines count."""
    src, sparse, objects = tree.patched(), sparse_program(), touched_objects()
    kernel.configure(src, "lint", kernel.fragments(src, "bench") | {
        f"CONFIG_{name}": "y" for name in ALSO_TOUCHED.split()})
    # A compiler warns only when it runs.
    for name in objects:
        (src.parent / "lint" / name).unlink(missing_ok=True)
    # Older kernels have sparse count locks, which it cannot do for guard().
    log = kernel.make("Compiling with W=1 and sparse", src, "lint", "W=1", "C=1",
                      f"CHECK={sparse}", "CF=-Wno-context", *objects)

    unchecked = [name for name in objects if not re.search(rf"CHECK .*{name[:-1]}c$", log, re.M)]
    if unchecked:
        raise Failure(f"sparse did not check {', '.join(unchecked)}")
    refuse_our_warnings(log)


def backports() -> None:
    """They apply, their twins are up to date, and what they touch compiles cleanly."""
    for base in bases.OLDER if bases.CURRENT == bases.NEWEST else ():
        on_base(base, "lint", "ONLY=sparse")


CHECKS: dict[str, Callable[[], object]] = {
    "checkpatch": checkpatch,
    "kernel-doc": kernel_doc,
    "sparse": sparse_and_warnings,
    "backports": backports,
    "shellcheck": lambda: output(["shellcheck", *files("*.sh", ".ci/run")]),
    "flake8": lambda: output([sys.executable, "-m", "flake8", "harness", "tests"]),
    "mypy": lambda: output([sys.executable, "-m", "mypy", "harness"]),
}


def main() -> None:
    failed = []
    for name in selected(list(CHECKS)):
        step(f"Checking with {name}")
        try:
            CHECKS[name]()
        except (Failure, OSError) as failure:
            print(failure, file=sys.stderr)
            failed.append(name)
    if failed:
        raise Failure(f"these checks failed: {', '.join(failed)}")
    step("All checks passed")
