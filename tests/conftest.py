import fcntl
import shutil

import pytest

from harness import backports, bases, fit, guest, kernel, programs, series, tree
from harness.common import BUILD
from harness.guest import Node

TWO_NODES = (Node(cpus=2, mib=1536), Node(cpus=2, mib=2560))


def alone(build):
    """Tests may run in several processes, which share what is built."""
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / "tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return build()


@pytest.fixture(scope="session")
def debug_kernel():
    return alone(lambda: kernel.build("debug"))


@pytest.fixture(scope="session")
def selftests():
    """The programs, by name."""
    return {path.name: path for path in alone(programs.selftests)}


@pytest.fixture(scope="session")
def machine(debug_kernel):
    """Describes a boot of the debug kernel."""
    def describe(name, job="", nodes=TWO_NODES, **details):
        return guest.Boot(name, debug_kernel, nodes, job, **details)
    return describe


@pytest.fixture(scope="session")
def steady_machine(machine):
    """The same, for tests that expect helpers: a busy host cannot make one late."""
    def describe(name, job="", **details):
        return machine(name, guest.STEADY + job, icount=guest.accel() != "kvm", **details)
    return describe


@pytest.fixture
def users_tree(tmp_path):
    """The files of the stock kernel that the series touches or mirrors, in an awkward place."""
    names = fit.files_read(backports.load(), bases.CURRENT)
    with series.files_at(alone(tree.patched), "base", names) as files:
        return shutil.copytree(files, tmp_path / "my $(linux) 'tree'")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of each of these files share their boots, so one process must run them all."""
    for item in items:
        if item.path.stem in ("test_boot", "test_kunit", "test_memmap", "test_status"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats

    def count(*outcomes):
        return sum(len(stats.get(outcome, [])) for outcome in outcomes)

    print(f"{count('passed')} passed, {count('failed', 'error', 'skipped')} failed")
