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


@pytest.mark.parametrize("kind, first, second, counts", [
    ("data-race", ("write", "ours"), ("read", "theirs"), True),
    ("data-race", ("read", "ours"), ("write", "theirs"), True),
    ("data-race", ("write (marked)", "ours"), ("read", "theirs"), True),
    ("data-race", ("write", "ours"), ("read (marked)", "theirs"), True),
    ("data-race", ("write", "ours"), ("read (marked)", "ours"), True),
    ("assert: race", ("read (marked)", "ours"), ("assert no accesses", "theirs"), True),
    ("data-race", ("write", "__shmem_truncate_batched"), ("read", "theirs"), True),
    ("data-race", ("write", "__shmem_truncate_batched"), ("read", "folio_mapping"), False),
    ("data-race", ("read (marked)", "ours.isra.0"), ("write", "theirs"), False),
    ("data-race", ("write", "theirs"), ("read", "theirs"), False),
])
def test_which_races_are_ours(kind, first, second, counts):
    title = f"{kind} in {first[1]} / {second[1]}"
    lines = [f"BUG: KCSAN: {title}"]
    for access, function in (first, second):
        lines += ["", f"{access} to 0xffffea0000001008 of 8 bytes by task 9 on cpu 1:",
                  f" {function}+0x10/0x80", " ours+0x20/0x80"]
    console = "".join(f"[   12.500000] {line}\n" for line in lines)

    found = stress.our_races({"ours", "__shmem_truncate_batched"}, console * 2)
    assert list(found) == [title] * 2 * counts
