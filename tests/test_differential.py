"""The same random memory calls with and without mm_parallel=off, and changes during a call."""

import pytest

from harness import differential, guest, stress
from harness.common import make, positive_option

# These tests share their boots, so one process must run them all.
pytestmark = pytest.mark.xdist_group("test_differential")

SEED = positive_option("SEED", default=1, limit=stress.MAX_SEED)
REPEAT = f"To repeat it: {make('test')} ONLY=differential SEED={SEED}"


@pytest.fixture(scope="module")
def off(debug_kernel):
    return guest.run(differential.boot(debug_kernel, SEED, parallel=False)).output


@pytest.fixture(scope="module")
def default(debug_kernel):
    return guest.run(differential.boot(debug_kernel, SEED, parallel=True)).output


def test_every_step_has_the_same_effect(off, default):
    assert differential.lines(off, "step")
    if found := list(differential.differences(off, default)):
        pytest.fail(f"{len(found)} steps differ. The first is {found[0]}\n{REPEAT}", pytrace=False)


def test_every_limit_is_met(off, default):
    for output in (off, default):
        met = differential.counts(output, "met")
        assert met and all(met.values()), f"{met}\n{REPEAT}"


def test_only_the_default_kernel_runs_jobs_and_batches(off, default):
    for name in differential.COUNTED:
        assert differential.counts(off, "count")[name] == 0, f"{name}\n{REPEAT}"
        assert differential.counts(default, "count")[name] > 0, f"{name}\n{REPEAT}"


def test_a_change_is_obeyed_within_a_step(default):
    assert differential.lines(default, "change")
    if found := list(differential.overshoots(default)):
        pytest.fail("\n".join([*found, REPEAT]), pytrace=False)


@pytest.mark.parametrize("first, second, differ", [
    ("step a: Rss=7 max=9~2", "step a: Rss=7 max=11~2", False),
    ("step a: max=2~2", "step a:", False),
    ("step a: max=9~2", "step a: max=12~2", True),
    ("step a: Rss=7", "step a: Rss=8", True),
    ("step a: result=-14", "step a: result=14", True),
    ("step a:", "step a: killed=1", True),
    ("step a:", "step b:", True),
    ("step a:\nstep b:", "step a:", True),
])
def test_what_counts_as_a_difference(first, second, differ):
    assert bool(list(differential.differences(first, second))) == differ
