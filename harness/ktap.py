"""Judge the KTAP output of KUnit and kselftest."""

import re

from .common import Failure


def passed(text: str, may_lack: str | None = None) -> list[str]:
    """The top-level tests, provided all planned ones ran and none failed or skipped.

    A skip is allowed if its reason has may_lack.
    """
    plan = re.search(r"^1\.\.(\d+)\s*$", text, re.M)
    if not plan or not int(plan[1]):
        raise Failure("the tests printed no plan, or an empty one")

    bad = [line for line in
           re.findall(r"^\s*(not ok .*|ok .*# *(?i:SKIP).*|Bail out!.*)$", text, re.M)
           if not (may_lack and line.startswith("ok") and may_lack in line)]
    if bad:
        raise Failure("tests failed or were skipped:\n" + "\n".join(bad))

    names = re.findall(r"^ok \d+ (.*?)\s*$", text, re.M)
    if len(names) != int(plan[1]):
        raise Failure(f"{plan[1]} tests were planned, but {len(names)} ran")
    return names
