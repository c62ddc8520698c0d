"""For the tests that patch a copy of the stock kernel."""

import os

from harness import tree
from harness.series import git


def put_under_git(path):
    git(path, "init", "-q")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "base")


def assert_patched(path):
    for name in git(tree.patched(), "diff", "--name-only", "base").split():
        assert (path / name).read_bytes() == (tree.PATCHED / name).read_bytes()
        assert os.access(path / name, os.X_OK) == os.access(tree.PATCHED / name, os.X_OK)
