"""A short run of make stress, and how a long one is cut into pieces."""

import pytest

from harness import stress
from harness.common import Failure


def test_short_stress(debug_kernel):
    assert "no page was lost" in stress.run("full", seed=1, seconds=45)


def test_pieces_add_up():
    assert list(stress.pieces(["a", "b"], 10**6, 2500)) == [
        ("a", 10**6, 600), ("b", 10**6, 600), ("a", 1, 600), ("b", 1, 600),
        ("a", 2, 50), ("b", 2, 50)]


def test_a_run_resumes_at_the_piece_that_did_not_pass(monkeypatch, tmp_path):
    seeds = []

    def run(name, seed, seconds):
        seeds.append(seed)
        if len(seeds) == 2:
            raise Failure("the machine went down")
        return ""

    monkeypatch.setattr(stress, "run", run)
    monkeypatch.setattr(stress, "stalls", lambda name: None)
    monkeypatch.setattr(stress, "JOURNALS", tmp_path)
    for name, value in {"ONLY": "full", "SEED": "7", "DURATION": "1800"}.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(Failure):
        stress.main()
    stress.main()
    assert seeds == [7, 8, 8, 9]

    # One that has finished is run afresh.
    stress.main()
    assert seeds[4:] == [7, 8, 9]
