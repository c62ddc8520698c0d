"""What make deb and make rpm share: a kernel that is configured like the user's, and the tools."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import arch, fit, kernel, programs, source, tree
from .common import BUILD, ROOT, Failure, logged, output, step

TOOLS = "padata-tools"
SELFTESTS = f"usr/lib/{TOOLS}/selftests"
LICENCE = f"usr/share/doc/{TOOLS}/copyright"
STATUS = ROOT / "harness/programs/padata-status.sh"
# The tools once had the kernel's version, which is higher than that of the series.
EPOCH = 1
SUMMARY = "Status, selftests and benchmarks for parallel memory management"
MAX_CONFIG_BYTES = 4 << 20

# Distributions name files here that only their own source packages have.
KEYS = {"CONFIG_SYSTEM_TRUSTED_KEYS": '""', "CONFIG_SYSTEM_REVOCATION_KEYS": '""',
        "CONFIG_MODULE_SIG_KEY": '"certs/signing_key.pem"'}


def read_config(path: Path) -> dict[str, str]:
    """A config as /boot or /proc/config.gz has it."""
    if not path.is_file():
        raise Failure(f"CONFIG={path} is not a file")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise Failure(f"CONFIG={path} is over {MAX_CONFIG_BYTES >> 20} MiB, so not a config")

    lines = output(["gzip", "-dcf", "--", path]).removeprefix("\ufeff").splitlines()
    options = kernel.options("\n".join(line.strip() for line in lines))
    if options.get(f"CONFIG_{arch.current().name.upper()}") != "y":
        raise Failure(f"CONFIG={path} is not the config of an "
                      f"{arch.current().name.replace('_', '-')} kernel; ARCH= names another")
    return options


def changes_for(theirs: dict[str, str]) -> dict[str, str]:
    wanted = kernel.series_options() | {"CONFIG_LOCALVERSION_AUTO": "n"}
    wanted |= {name: value for name, value in KEYS.items()
               if name in theirs and not Path(theirs[name].strip('"')).is_absolute()
               and not theirs[name].startswith('"pkcs11:')}
    return {name: value for name, value in wanted.items() if theirs.get(name) != value}


def adopt(theirs: dict[str, str], src: Path, config: str, report: Path) -> None:
    """Configure the kernel like the user's, and say what is different."""
    out, changes = src.parent / config, changes_for(theirs)
    out.mkdir(exist_ok=True)
    (out / "theirs.config").write_text(kernel.config_text(theirs))
    (out / ".config").write_text(kernel.config_text(theirs | changes))
    kernel.make("Updating that config", src, config, "olddefconfig", label="config")
    kernel.check_accepted(out, kernel.series_options())

    for name, value in changes.items():
        print(f"    {name}: {theirs.get(name, 'absent')} -> {value}")
    report.write_text(output([sys.executable, src / "scripts/diffconfig",
                              out / "theirs.config", out / ".config"]))
    print(f"    All changes, with those for Linux {source.version_of(src)}, are in {report}",
          flush=True)


def users_config() -> dict[str, str] | None:
    name = os.environ.get("CONFIG")
    return read_config(Path(os.path.expanduser(name)).resolve()) if name else None


@dataclass(frozen=True)
class Kernel:
    src: Path
    config: str
    suffix: str

    @property
    def out(self) -> Path:
        return self.src.parent / self.config

    @property
    def has_debug_info(self) -> bool:
        return kernel.options((self.out / ".config").read_text()).get("CONFIG_DEBUG_INFO") == "y"

    def make(self, *args: str) -> str:
        """Returns its release."""
        kernel.make("Building the kernel packages (a distribution's config takes hours on two "
                    "cores)", self.src, self.config, f"LOCALVERSION={self.suffix}",
                    "KBUILD_BUILD_TIMESTAMP=", *args)
        return (self.out / "include/config/kernel.release").read_text().strip()


def configured(src: Path, theirs: dict[str, str] | None, packages: Path) -> Kernel:
    """Without a config of the user's, it is a small kernel for a virtio guest."""
    packages.mkdir(parents=True, exist_ok=True)
    config = ("deb-own" if theirs else "deb") + arch.current().suffix
    if theirs:
        adopt(theirs, src, config, packages / f"config-changes{arch.current().suffix}.txt")
    else:
        kernel.configure(src, config, kernel.fragments(src, config))
    return Kernel(src, config, "" if theirs else "-small")


def install_selftests(scratch: Path, target: Path) -> None:
    """On a release that the series has not met, they must not hold up the kernel."""
    target.mkdir(parents=True)
    try:
        if not (tree.patched() / programs.SELFTESTS).exists():
            raise Failure("They need a patch that was left out.")
        logged("Building the selftests", "package-selftests",
               ["make", "-C", tree.PATCHED / "tools/testing/selftests", "TARGETS=padata",
                f"-j{os.cpu_count()}", f"O={scratch}", f"ARCH={arch.current().name}",
                f"CROSS_COMPILE={arch.current().cross}", programs.headers_option(),
                "USERLDFLAGS=-static", f"INSTALL_PATH={target}", "install"])
    except Failure as failure:
        if tree.is_pinned() or fit.is_strict():
            raise
        step(f"{TOOLS} gets no selftests. {failure}")


@contextmanager
def tools() -> Iterator[Path]:
    """The files of the tools' package, in a folder that is alone in its parent."""
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        root = Path(scratch, "package/root")
        install_selftests(Path(scratch), root / SELFTESTS)
        (root / "usr/bin").mkdir()
        (root / LICENCE).parent.mkdir(parents=True)
        shutil.copy(ROOT / "COPYING", root / LICENCE)
        shutil.copy(ROOT / "scripts/bench-deferred-init.sh", root / "usr/bin")
        shutil.copy(STATUS, root / "usr/bin" / STATUS.stem)
        shutil.copy(programs.teardown(), root / "usr/bin/padata-teardown")
        output(["chmod", "-R", "u=rwX,go=rX", root])
        yield root


def announce(packages: Iterable[Path]) -> None:
    fit.report(tree.left_out())
    step("Built these; docs/installing.md says how to install and remove them:\n"
         + "\n".join(f"    {path}" for path in packages))
