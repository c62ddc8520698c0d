"""Configure and build kernels, each config in a directory of its own."""

import functools
import os
import re
from pathlib import Path

from . import arch, backports, bases, tree
from .common import ROOT, Failure, logged
from .series import git

CONFIGS = ROOT / "harness/configs"

FRAGMENTS = {
    "bench": ["guest", "x86_64", "devices", "pcrypt", "servers", "pins"],
    "debug": ["guest", "x86_64", "devices", "stress", "debug", "resctrl", "pins", "vdpa",
              "accounts", "limits", "files"],
    "races": ["guest", "x86_64", "devices", "stress", "races"],
    "rt": ["guest", "x86_64", "devices", "stress", "races", "rt"],
    "debug-arm64": ["guest", "arm64", "devices", "stress", "debug", "pins", "accounts", "limits",
                    "smmu"],
    "debug-arm64-64k": ["guest", "arm64", "stress", "debug", "64k"],
    "modules": ["guest", "x86_64", "devices", "pins", "modules"],
    "pool": ["pool"],
    "wide": ["guest", "x86_64", "wide"],
    "deb": ["guest", "x86_64", "deb"],
    "deb-arm64": ["guest", "deb", "arm64"],
    "deb-arm64-64k": ["guest", "deb", "arm64", "64k"],
}


def make(what: str, src: Path, config: str, *args: str, label: str = "build") -> str:
    target = arch.current()
    return logged(
        what, f"{src.parent.name}-{config}-{label}",
        ["make", f"-j{len(os.sched_getaffinity(0))}", f"O={src.parent / config}",
         f"ARCH={target.name}", f"CROSS_COMPILE={target.cross}", f"CC=ccache {target.cross}gcc",
         "LOCALVERSION=", "-k", *args],
        cwd=src,
        # With these, ccache serves every clone, and a miss is preprocessed only once.
        env={"CCACHE_BASEDIR": str(src.parent), "CCACHE_NOHASHDIR": "1", "CCACHE_DEPEND": "1",
             "KBUILD_BUILD_TIMESTAMP": "@0", "KBUILD_BUILD_USER": "padata",
             "KBUILD_BUILD_HOST": "padata"})


def options(text: str) -> dict[str, str]:
    """The options in a config. The last mention of each one counts."""
    pattern = r"^(?:(CONFIG_\w+)=(.*)|# (CONFIG_\w+) is not set)$"
    return {on or off: value or "n" for on, value, off in re.findall(pattern, text, re.M)}


def config_text(wanted: dict[str, str]) -> str:
    return "".join(f"# {name} is not set\n" if value == "n" else f"{name}={value}\n"
                   for name, value in wanted.items())


def check_accepted(out: Path, wanted: dict[str, str]) -> None:
    actual = options((out / ".config").read_text())
    # What has been left out of the tree is in no config, and nor is what depends on it.
    lost = [name for name, value in wanted.items() if actual.get(name, "n") != value
            and (name in actual or not tree.left_out())]
    if lost:
        raise Failure(f"Kconfig did not accept {', '.join(lost)}; see {out}/.config")


def series_options() -> dict[str, str]:
    wanted = options((ROOT / "kernel/configs/padata.config").read_text())
    return {name: value for name, value in wanted.items()
            if arch.has(name.removeprefix("CONFIG_"))}


def fragments(src: Path, config: str) -> dict[str, str]:
    """The options of one of our configs, for this tree."""
    text = "".join((CONFIGS / f"{name}.config").read_text() for name in FRAGMENTS[config])
    return ({} if src == tree.STOCK else series_options()) | options(text)


def for_this_base(wanted: dict[str, str]) -> dict[str, str]:
    """An older kernel has other names for some options, and lacks some."""
    text = "".join(path.read_text() for base in backports.chain(bases.CURRENT)
                   for path in backports.folder(base).glob("options.txt"))
    instead = dict(re.findall(r"^(CONFIG_\w+) ?(.*)", text, re.M))
    return options("".join(f"{instead.get(name, f'{name}={value}')}\n"
                           for name, value in wanted.items()))


def configure(src: Path, config: str, wanted: dict[str, str], *args: str) -> None:
    """Make tinyconfig plus these options, and check that all of them took."""
    if re.search(r"[\s:]", str(src)):
        raise Failure(f"the kernel cannot be built in a path with a space or colon: {src}")

    wanted = for_this_base(wanted)
    tiny = options((src / "kernel/configs/tiny-base.config").read_text())

    out = src.parent / config
    out.mkdir(exist_ok=True)
    text = config_text(tiny | wanted)
    done = out / "configured"
    if done.exists() and done.read_text() == text:
        return

    (out / "wanted.config").write_text(text)
    make(f"Configuring the {src.parent.name} {config} kernel", src, config, *args,
         f"KCONFIG_ALLCONFIG={out}/wanted.config", "allnoconfig", label="config")
    check_accepted(out, wanted)
    done.write_text(text)


def build(config: str, stock: bool = False) -> Path:
    """Build a kernel and return its build directory."""
    return build_once(config + arch.current().suffix, stock)


@functools.cache
def build_once(config: str, stock: bool) -> Path:
    src = tree.stock() if stock else tree.patched()
    configure(src, config, fragments(src, config))
    make(f"Building the {src.parent.name} {config} kernel "
         "(the first time, 5 to 25 minutes on two cores)", src, config,
         Path(arch.current().image).name)
    return src.parent / config


def build_commit(rev: str, config: str, wanted: dict[str, str], target: str) -> str:
    """Build in tree.COMMITS, with those options that the commit has. Returns the log."""
    src = tree.at_commit(rev)
    rest = git(tree.PATCHED, "diff", rev, "HEAD", "--", "*Kconfig*")
    later = re.findall(r"^\+config (\w+)", rest, re.M)
    configure(src, config, {name: value for name, value in wanted.items()
                            if name.removeprefix("CONFIG_") not in later})
    subject = git(src, "log", "-1", "--format=%s").strip()
    return make(f"Building at '{subject}'", src, config, target)


def image(build_dir: Path) -> Path:
    return build_dir / arch.current().image
