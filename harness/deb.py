"""make deb: packages of the patched kernel, and of the tests and benchmarks for it."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from . import kernel, programs, series, source, tree
from .common import BUILD, ROOT, Failure, logged, output, step

OUT = BUILD / "deb"
TOOLS = "padata-tools"
SELFTESTS = f"usr/lib/{TOOLS}/selftests"
STATUS = ROOT / "harness/programs/padata-status.sh"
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
    if options.get("CONFIG_X86_64") != "y":
        raise Failure(f"CONFIG={path} is not the config of an x86-64 kernel")
    return options


def changes_for(theirs: dict[str, str]) -> dict[str, str]:
    wanted = kernel.series_options() | {"CONFIG_LOCALVERSION_AUTO": "n"}
    wanted |= {name: value for name, value in KEYS.items()
               if name in theirs and not Path(theirs[name].strip('"')).is_absolute()
               and not theirs[name].startswith('"pkcs11:')}
    return {name: value for name, value in wanted.items() if theirs.get(name) != value}


def adopt(theirs: dict[str, str], config: str) -> None:
    """Configure the kernel like the user's, and say what is different."""
    out, changes = tree.patched().parent / config, changes_for(theirs)
    out.mkdir(exist_ok=True)
    (out / "theirs.config").write_text(kernel.config_text(theirs))
    (out / ".config").write_text(kernel.config_text(theirs | changes))
    kernel.make("Updating that config", tree.PATCHED, config, "olddefconfig", label="config")
    kernel.check_accepted(out, kernel.series_options())

    for name, value in changes.items():
        print(f"    {name}: {theirs.get(name, 'absent')} -> {value}")
    report = OUT / "config-changes.txt"
    report.write_text(output([sys.executable, tree.PATCHED / "scripts/diffconfig",
                              out / "theirs.config", out / ".config"]))
    print(f"    All changes, with those for Linux {source.VERSION}, are in {report}", flush=True)


def kernel_packages(users_config: Path | None) -> list[Path]:
    """The image, and then its headers."""
    theirs = read_config(users_config) if users_config else None
    config, suffix = ("deb-own", "-padata") if theirs else ("deb", "-padata-small")
    src = tree.patched()
    OUT.mkdir(exist_ok=True)
    if theirs:
        adopt(theirs, config)
    else:
        kernel.configure(src, config, kernel.fragments(src, config))

    kernel.make("Building the kernel packages (a distribution's config takes hours on two cores)",
                src, config, f"LOCALVERSION={suffix}", "KBUILD_BUILD_TIMESTAMP=",
                "DEB_BUILD_PROFILES=pkg.linux-upstream.nokerneldbg", "bindeb-pkg")

    # linux-libc-dev would replace Debian's own, and the series changes nothing in it.
    release = (src.parent / config / "include/config/kernel.release").read_text().strip()
    for old in OUT.glob(f"linux-*-{release}_*.deb"):
        old.unlink()
    packages = [path.replace(OUT / path.name) for kind in ("image", "headers")
                for path in src.parent.glob(f"linux-{kind}-{release}_*.deb")]
    for rest in src.parent.glob("linux-*_*"):
        rest.unlink()
    return packages


def tools_package() -> Path:
    package = OUT / f"{TOOLS}_{source.VERSION}_amd64.deb"
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        root = Path(scratch, "root")
        logged("Building the selftests", "deb-selftests",
               ["make", "-C", tree.patched() / "tools/testing/selftests", "TARGETS=padata",
                f"O={scratch}", programs.headers_option(), "USERLDFLAGS=-static",
                f"INSTALL_PATH={root / SELFTESTS}", "install"])
        for directory in ("usr/bin", "DEBIAN"):
            (root / directory).mkdir()
        shutil.copy(ROOT / "scripts/bench-deferred-init.sh", root / "usr/bin")
        shutil.copy(STATUS, root / "usr/bin" / STATUS.stem)
        shutil.copy(programs.teardown(), root / "usr/bin/padata-teardown")
        (root / "DEBIAN/control").write_text(
            f"Package: {TOOLS}\nVersion: {source.VERSION}\nArchitecture: amd64\n"
            f"Maintainer: {series.AUTHOR['GIT_AUTHOR_NAME']} "
            f"<{series.AUTHOR['GIT_AUTHOR_EMAIL']}>\nSuggests: gnuplot-nox\n"
            "Description: Status, selftests and benchmarks for parallel memory management\n")
        output(["chmod", "-R", "u=rwX,go=rX", root])
        output(["dpkg-deb", "--root-owner-group", "--build", root, package])
    return package


def main() -> None:
    name = os.environ.get("CONFIG")
    packages = kernel_packages(Path(os.path.expanduser(name)).resolve() if name else None)
    step("Built these; docs/installing.md says how to install and remove them:\n"
         + "\n".join(f"    {path}" for path in [*packages, tools_package()]))
