"""Running one of the package's modules in another process of this Python."""

import os
import subprocess
import sys


def has_python() -> bool:
    """Otherwise the executable is some application, which must not be started again."""
    return bool(sys.executable) and not hasattr(sys, "frozen")


def start_module(name: str, pipes: int = subprocess.DEVNULL) -> "subprocess.Popen[bytes]":
    """It finds the packages that this process does. `pipes` is for its input and its output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=pipes,
        stdout=pipes,
        stderr=subprocess.DEVNULL,
    )
