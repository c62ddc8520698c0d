"""make portability: the builds and checks that are too slow for CI."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import arch, backports, bases, bypass, fit, install_check, kernel, lint, module_check
from . import package_check, pool_check, programs, series, tree, wide_check
from .common import BUILD, Failure, logged, on_base, selected, step
from .series import git

FEATURES = ("SMP PADATA_MT DEFERRED_STRUCT_PAGE_INIT BATCHED_DEFERRED_INIT BATCHED_ZAP "
            "BATCHED_RELEASE PARALLEL_DEFERRED_INIT PARALLEL_UNMAP BATCHED_UNPIN "
            "PARALLEL_POPULATE BATCHED_FAULT BATCHED_FORK PARALLEL_FORK ")
WITH_USUAL = "BATCHED_SHMEM_TRUNCATE BATCHED_SHMEM_ALLOC PARALLEL_FALLOCATE "
USUAL = ("BLOCK SWAP CGROUPS MEMCG CGROUP_SCHED FAIR_GROUP_SCHED CFS_BANDWIDTH CPUSETS SHMEM "
         "TRANSPARENT_HUGEPAGE HUGETLBFS LRU_GEN PROC_FS SYSCTL SYSFS ADVISE_SYSCALLS ")
DEVICES = ("SPARSEMEM_VMEMMAP MEMORY_HOTPLUG MEMORY_HOTREMOVE ZONE_DEVICE IOMMU_SUPPORT IOMMUFD "
           "VFIO VFIO_GROUP VFIO_CONTAINER VFIO_IOMMU_TYPE1 CMA PAGE_EXTENSION ")
DRIVERS = "IOMMUFD VFIO VFIO_IOMMU_TYPE1 INFINIBAND INFINIBAND_USER_ACCESS VDPA VHOST_VDPA"
WITH_DEVICES = "BATCHED_MEMMAP_INIT "
ON_X86_64 = "BATCHED_FAULT_AHEAD BATCHED_REUSE "
FOR_FILES = "USERFAULTFD BATCHED_FILL BATCHED_MAP BATCHED_EVICT "
EVERYTHING = ("64BIT NUMA " + FEATURES + USUAL + WITH_USUAL + DEVICES + WITH_DEVICES + ON_X86_64
              + FOR_FILES)


@dataclass(frozen=True)
class Build:
    """tinyconfig, and these options."""

    options: str
    make: tuple[str, ...] = ()
    # A pattern for a warning that is expected.
    excused: str = ""


def all_but(options: str) -> Build:
    """As when an update has changed the originals of these."""
    return Build(" ".join(name for name in EVERYTHING.split() if name not in options.split()))


BUILDS = {
    "i386": Build("SMP PADATA_MT PARALLEL_POPULATE PARALLEL_FALLOCATE M686 HIGHMEM4G " + USUAL,
                  ("ARCH=i386",)),
    "no-smp": Build("64BIT " + USUAL.replace("CPUSETS ", "")),
    "no-mmu": Build("CGROUPS MEMCG", (
        "ARCH=arm", "CROSS_COMPILE=arm-linux-gnueabi-", "CC=ccache arm-linux-gnueabi-gcc")),
    "options-off": Build("64BIT SMP NUMA " + USUAL + DEVICES),
    "no-twins": Build("64BIT SMP NUMA PADATA_MT DEFERRED_STRUCT_PAGE_INIT PARALLEL_UNMAP "
                      "PARALLEL_POPULATE PARALLEL_FORK " + USUAL + DEVICES),
    "no-numa-memcg-swap-thp": Build("64BIT SPARSEMEM_VMEMMAP " + FEATURES + ON_X86_64),
    "some-twins": all_but("BATCHED_MEMMAP_INIT BATCHED_ZAP BATCHED_SHMEM_TRUNCATE BATCHED_UNPIN "
                          "BATCHED_SHMEM_ALLOC BATCHED_FORK PARALLEL_FALLOCATE "
                          "PARALLEL_DEFERRED_INIT BATCHED_REUSE BATCHED_FILL BATCHED_EVICT"),
    "other-twins": all_but("BATCHED_DEFERRED_INIT BATCHED_MEMMAP_INIT BATCHED_RELEASE "
                           "BATCHED_SHMEM_TRUNCATE BATCHED_UNPIN PARALLEL_POPULATE "
                           "PARALLEL_FALLOCATE PARALLEL_FORK BATCHED_FAULT_AHEAD BATCHED_MAP "
                           "BATCHED_EVICT"),
    # unpin.c has an array of 1 KiB, whatever the number of CPUs. A mask of them would make it 2.
    "most-cpus": Build(EVERYTHING + "DEBUG_KERNEL MAXSMP", ("KCFLAGS=-Wframe-larger-than=1024",),
                       excused=r"mm/batch/unpin\.c:.*frame size of 1\d{3} bytes.*"),
    "modules": Build(EVERYTHING + "MODULES NET INET IO_URING VHOST_MENU " + " ".join(
        f"{name}=m" for name in DRIVERS.split())),
    "clang": Build(EVERYTHING, ("LLVM=-19", "CC=ccache clang-19")),
    "arm64": Build("NUMA " + FEATURES + USUAL + WITH_USUAL + DEVICES + WITH_DEVICES, (
        "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-", "CC=ccache aarch64-linux-gnu-gcc")),
}


def wanted(options: str) -> dict[str, str]:
    return {f"CONFIG_{name}": value or "y"
            for name, _, value in (option.partition("=") for option in options.split())}


def link(name: str) -> None:
    """Fails on a warning in a line of ours."""
    src, build = tree.patched(), BUILDS[name]
    kernel.configure(src, f"port-{name}", wanted(build.options), *build.make)
    out = src.parent / f"port-{name}"
    # A compiler warns only when it runs.
    for stale in lint.touched_objects():
        (out / stale).unlink(missing_ok=True)
    log = kernel.make(f"Building for {name}", src, out.name, *build.make, "vmlinux",
                      *["modules"] * ("=m" in build.options))

    built = [path for path in lint.touched_objects() if (out / path).exists()]
    log += kernel.make("Compiling what the series touches with W=1", src, out.name, *build.make,
                       "W=1", *built, label="warnings")
    lint.refuse_our_warnings(re.sub(build.excused, "", log))


def revisions(*paths: str) -> Iterator[str]:
    """The commits of the whole series, and then of each one on only what it needs."""
    patches = backports.load()
    chains = [patches]
    for one in series.present(patches):
        chain = series.part(patches, series.with_needs([one.name]))
        if chain != patches[:len(chain)]:
            chains.append(chain)
    for chain in chains:
        done = tree.fitted(tree.patched(), "base", chain)
        tip = series.commit(tree.PATCHED, "base", done.patches)
        yield from git(tree.PATCHED, "rev-list", "--reverse", f"base..{tip}", "--", *paths).split()


def every_commit() -> None:
    """This takes hours, so it reports all that fail, and remembers what passed."""
    passed = BUILD / "commits-passed"
    passed.mkdir(exist_ok=True)
    failures = []
    last_passed = False
    for rev in revisions():
        entries = git(tree.PATCHED, "ls-tree", rev).splitlines()
        built = [line for line in entries if line.split()[-1] not in fit.NOT_BUILT]
        mark = passed / hashlib.sha1("".join([EVERYTHING, *built]).encode()).hexdigest()
        if mark.exists():
            continue
        if not last_passed:
            # A compiler warns only when it runs, and ccache says it again.
            shutil.rmtree(tree.COMMITS.parent / "port", ignore_errors=True)
        try:
            log = kernel.build_commit(rev, "port", wanted(EVERYTHING), "vmlinux")
            if warning := re.search(r".*warning: .*", log):
                subject = git(tree.PATCHED, "log", "-1", "--format=%s", rev).strip()
                raise Failure(f"'{subject}' does not build cleanly:\n{warning[0]}")
        except Failure as failure:
            step(str(failure))
            failures.append(str(failure))
        else:
            mark.touch()
        last_passed = mark.exists()
    if failures:
        raise Failure("\n".join(failures))


def every_selftest() -> None:
    for rev in revisions(programs.SELFTESTS):
        src = tree.at_commit(rev)
        subject = git(src, "log", "-1", "--format=%s").strip()
        with tempfile.TemporaryDirectory(dir=BUILD) as out:
            logged(f"Building the selftests at '{subject}'", "commit-selftests",
                   ["make", "-C", src / programs.SELFTESTS, f"-j{os.cpu_count()}", f"OUTPUT={out}",
                    "USERCFLAGS=-Werror -O0", programs.headers_option()])


def sphinx() -> None:
    """Only the pages that we touch, whose links to others must then dangle."""
    src = tree.patched()
    touched = git(src, "diff", "--name-only", "--relative=Documentation", "base").split()
    pages = ["index.rst", *(name for name in touched if name.endswith(".rst"))]
    shutil.rmtree(src.parent / "port-sphinx", ignore_errors=True)
    log = kernel.make("Building our pages with Sphinx", src, "port-sphinx", "htmldocs",
                      f"PYTHON3={sys.executable}",
                      f"SPHINXOPTS=-D include_patterns={','.join(pages)} "
                      "-D exclude_patterns=netlink")
    if not (src.parent / "port-sphinx/Documentation/output/core-api/padata.html").exists():
        raise Failure("Sphinx wrote no pages")
    lint.refuse_our_warnings(log)


def older_base(base: bases.Base) -> None:
    for command in ("lint", "test", "upstream-tests", "stress DURATION=1800", "bench ONLY=gains",
                    "portability"):
        on_base(base, *command.split())


def main() -> None:
    checks: dict[str, Callable[[], None]] = {name: partial(link, name) for name in BUILDS}
    checks |= {"sphinx": sphinx, "commits": every_commit, "selftests": every_selftest,
               "deb-small": install_check.small, "deb-debian": install_check.debian,
               "rpm": package_check.rpm, "rpm-symbols": module_check.rpm_symbols,
               "live-patch": module_check.live_patches, "pool": pool_check.main,
               "wide": wide_check.main,
               "packages-arm64": lambda: on_base(bases.CURRENT, "portability", "ARCH=arm64")}
    if bases.CURRENT == bases.NEWEST:
        checks["bypassed"] = bypass.main
        checks |= {base.name: partial(older_base, base) for base in bases.OLDER}
    if arch.current().cross:
        checks = {"packages-arm64": package_check.cross_built}
    for name in selected(list(checks)):
        checks[name]()
    step("All checks passed")
