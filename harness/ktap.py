"""Judge the KTAP output of KUnit and kselftest."""

import re

from .common import Failure

# What a helper misses if the host does not run its emulated CPU for a while.
LATE_HELPER = re.compile(r'by_helpers|"unmap_parallel"|seen\.(chunks|pulls) \(0\)|'
                         r'seen\.nr \(0\)| helpers \(0\)|nr_throttled')
# With more emulated CPUs at work than the host has cores, up to one try in three is late.
LATE_RETRIES = 4


def passed(text: str) -> list[str]:
    """The top-level tests, provided all planned ones ran and none failed or skipped."""
    plan = re.search(r"^1\.\.(\d+)\s*$", text, re.M)
    if not plan or not int(plan[1]):
        raise Failure("the tests printed no plan, or an empty one")

    bad = re.findall(r"^\s*(not ok .*|ok .*# *(?i:SKIP).*|Bail out!.*)$", text, re.M)
    if bad:
        raise Failure("tests failed or were skipped:\n" + "\n".join(bad))

    names = re.findall(r"^ok \d+ (.*?)\s*$", text, re.M)
    if len(names) != int(plan[1]):
        raise Failure(f"{plan[1]} tests were planned, but {len(names)} ran")
    return names


def only_late(output: str, may_skip: bool = False) -> list[str]:
    """A selftest's cases that failed or skipped, provided late helpers explain all of them."""
    late = []
    for case, text, verdict in re.findall(r"RUN +(\S+) \.\.\.\n(.*?)^((?:not )?ok [^\n]*)",
                                          output, re.S | re.M):
        if verdict.startswith("ok") and (may_skip or "SKIP" not in verdict):
            continue
        reasons = re.findall(r"Expected .*|Test terminated by .*signal.*|timeout", text)
        if not ("the job was over" in verdict or reasons and all(map(LATE_HELPER.search, reasons))):
            return []
        late.append(case)
    return late if "# Totals:" in output else []
