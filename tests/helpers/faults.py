"""Storage in which chosen calls fail, either before they act or after it."""

import builtins
import contextlib
import errno
import io
import os
import shutil
import threading

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem


class Faults:
    """Lists the calls that it sees. `fails(number, name, path)` gives "before", "after" or None."""

    def __init__(self, fails=lambda *_: None):
        self.fails, self.calls, self.n_failed = fails, [], 0
        self._inside, self._lock = threading.local(), threading.Lock()

    def call(self, name, path, function):
        if getattr(self._inside, "name", None):  # One call may be made of others.
            return function()
        with self._lock:
            when = self.fails(len(self.calls), name, str(path))
            self.calls.append((name, str(path)))
            self.n_failed += bool(when)
        self._inside.name = name
        try:
            if not when:
                return function()
            if when == "after":
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    if isinstance(result := function(), io.IOBase):
                        stack.enter_context(result)
        finally:
            self._inside.name = None
        raise OSError(errno.EIO, "the storage failed")


class FaultyFileSystem(MemoryFileSystem):
    protocol = "faulty"
    store, pseudo_dirs, faults = {}, [""], None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("faulty://"))

    def isfile(self, path):
        """Every write asks this of each parent folder, and the inherited method scans the store."""
        return self._strip_protocol(path) in self.store


def _through_faults(name):
    def method(self, path, *given, **named):
        def function():
            return getattr(MemoryFileSystem, name)(self, path, *given, **named)

        faults = FaultyFileSystem.faults
        return faults.call(name, path, function) if faults else function()

    return method


for _name in ("ls", "info", "cat_file", "pipe_file", "rm", "rm_file"):
    setattr(FaultyFileSystem, _name, _through_faults(_name))
fsspec.register_implementation("faulty", FaultyFileSystem, clobber=True)


class Bucket:
    """An object store."""

    def __init__(self, folder):
        FaultyFileSystem.store.clear()
        self.url, self._filesystem = f"faulty://{folder.name}", fsspec.filesystem("faulty")

    def files(self):
        return {path: file.getvalue() for path, file in FaultyFileSystem.store.items()}

    @contextlib.contextmanager
    def undone(self):
        before = self.files()
        yield
        FaultyFileSystem.store.clear()
        self._filesystem.pipe(before)

    @contextlib.contextmanager
    def failing(self, faults):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(FaultyFileSystem, "faults", faults)
            yield faults


class Disk:
    def __init__(self, folder):
        self._folder, self.url = folder / "disk", str(folder / "disk")
        self._folder.mkdir()

    @contextlib.contextmanager
    def undone(self):
        copy = shutil.copytree(self._folder, self._folder.with_name("copy"))
        yield
        shutil.rmtree(self._folder)
        copy.rename(self._folder)

    @contextlib.contextmanager
    def failing(self, faults):
        def watch(owner, name):
            function = getattr(owner, name)

            def watched(path, *given, **named):
                if not (name == "fsync" or named.get("dir_fd") or str(path).startswith(self.url)):
                    return function(path, *given, **named)
                return faults.call(name, path, lambda: function(path, *given, **named))

            patch.setattr(owner, name, watched)

        with pytest.MonkeyPatch.context() as patch:
            for name in ("link", "replace", "fsync", "stat", "listdir", "mkdir", "unlink", "rmdir"):
                watch(os, name)
            watch(io, "open")
            watch(builtins, "open")
            yield faults
