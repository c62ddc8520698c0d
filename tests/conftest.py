import pytest

from harness import guest, kernel
from harness.guest import Node

TWO_NODES = (Node(cpus=2, mib=1536), Node(cpus=2, mib=2560))


@pytest.fixture(scope="session")
def debug_kernel():
    return kernel.build("debug")


@pytest.fixture(scope="session")
def machine(debug_kernel):
    """Describes a boot of the debug kernel."""
    def describe(name, job="", nodes=TWO_NODES, **details):
        return guest.Boot(name, debug_kernel, nodes, job, **details)
    return describe


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats

    def count(*outcomes):
        return sum(len(stats.get(outcome, [])) for outcome in outcomes)

    print(f"{count('passed')} passed, {count('failed', 'error', 'skipped')} failed")
