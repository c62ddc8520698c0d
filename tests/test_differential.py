"""The same random memory calls with and without mm_parallel=off, and changes during a call."""

import pytest

from harness import differential, stress
from harness.common import positive_option

SEED = positive_option("SEED", default=1, limit=stress.MAX_SEED)


def test_the_kernels_agree(debug_kernel):
    differential.check(debug_kernel, SEED)


def report(count, met=1):
    return "".join([f"step a:\nchange b:\nmet limit {met}\n",
                    *(f"count {name} {count}\n" for name in differential.COUNTED)])


@pytest.mark.parametrize("off, default, whole", [
    (report(0), report(1), True),
    (report(1), report(1), False),
    (report(0), report(0), False),
    (report(0, met=0), report(1), False),
    (report(0), report(1).replace("change", ""), False),
])
def test_a_run_must_have_exercised_everything(off, default, whole):
    assert bool(list(differential.gaps(off, default))) != whole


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
