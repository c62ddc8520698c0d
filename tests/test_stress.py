"""A short run of make stress, and how a long one is cut into pieces."""

import pytest

from harness import bases, kcsan, stress
from harness.common import Failure


def test_short_stress(debug_kernel):
    assert "no page was lost" in stress.race("full", seed=1, seconds=45)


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
        return seconds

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


def report(kind, first, second, address):
    """Its title, and its text in the console's log."""
    title = f"{kind} in {first[1].split()[0]} / {second[1].split()[0]}"
    lines = [f"BUG: KCSAN: {title}"]
    for access, stack in (first, second):
        lines += ["", f"{access} to 0x{address} of 8 bytes by task 9 on cpu 1:",
                  *(f" {function}+0x10/0x80" for function in (*stack.split(), "kthread"))]
    lines += ["", "Reported by Kernel Concurrency Sanitizer on:", "Workqueue: padata_mt ours"]
    return title, "".join(f"[   12.500000] {line}\n" for line in lines)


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
    ("data-race", ("write", "zap_pte_range ours"), ("read", "zap_pte_range ours"), True),
    ("data-race", ("write", "theirs"), ("read", "theirs theirs.part.0 ours.isra.0"), True),
    ("data-race", ("write", "theirs asm_sysvec_call_function ours"), ("read", "theirs"), False),
    ("data-race", ("write", "theirs ours asm_sysvec_call_function"), ("read", "theirs"), True),
])
def test_which_races_are_ours(kind, first, second, counts):
    title, console = report(kind, first, second, "ffffea0000001008")
    found = kcsan.our_races({"ours", "__shmem_truncate_batched"}, console * 2)
    assert list(found) == [title] * 2 * counts


@pytest.mark.parametrize("base", bases.ALL, ids=lambda base: base.name)
@pytest.mark.parametrize("ours, theirs, address, is_node_or_zone", [
    ("read", "write (marked)", "ffffea0000001040", True),
    ("read-write (marked)", "read", "ffffea00000010c0", True),
    ("read", "write", "ffffea0000001040", False),
    ("write", "write (marked)", "ffffea0000001040", False),
    ("read-write", "write (marked)", "ffffea0000001040", False),
    ("read", "write (marked)", "ffffea0000001060", False),
    ("read", "write (marked)", "ffff888000001040", False),
])
def test_only_the_newest_base_judges_plain_reads_of_flags(monkeypatch, base, ours, theirs, address,
                                                          is_node_or_zone):
    monkeypatch.setattr(bases, "CURRENT", base)
    title, console = report("data-race", (ours, "ours"), (theirs, "theirs"), address)
    counts = base == bases.NEWEST or not is_node_or_zone
    assert list(kcsan.our_races({"ours"}, console)) == [title] * counts


def test_our_functions_are_known(debug_kernel):
    ours = kcsan.our_functions()
    assert {"unmap_chunk", "alloc_more_folios_noprof", "sched_helper_lift", "switch_handler",
            "zap_is_batched"} <= ours
    assert not {"zap_pte_range", "folio_put", "copy_pte_range", "__get_user_pages"} & ours
