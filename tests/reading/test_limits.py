"""Input past a limit is refused, by the real command under a cap of 2 GB; and the allocator."""

import gzip
import json
import os
import platform
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from distributed.config import defaults

from dask_apm.reading import excel
from dask_apm.storage.files import MAX_CHARACTERS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")

SCRIPT = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
from dask_apm.cli import main
import dask
dask.config.set(num_workers=2)
for number, source in enumerate(sys.argv[1:]):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        status = main(["ingest", source, f"store-{number}", "--json"])
    print(json.dumps([status, out.getvalue()]))
"""
MEGABYTE = gzip.compress(b"word " * 200_000)


def huge(start, n_megabytes, end=""):
    """A few megabytes on disk."""
    return gzip.compress(start.encode()) + MEGABYTE * n_megabytes + gzip.compress(end.encode())


@pytest.mark.slow
def test_limits_under_a_memory_cap(tmp_path):
    too_long = f"longer than the limit of {MAX_CHARACTERS:,} characters"
    too_many = "1,000,000,000,000 documents; the limit is"
    banner = "%%MatrixMarket matrix coordinate integer general"
    cases = {
        "docword.a.txt": (f"{10**12}\n3\n1\n1 1 1\n".encode(), too_many),
        "a.mtx": (f"{banner}\n3 {10**12} 1\n1 1 1\n".encode(), too_many),
        "docword.b.txt": (f"3\n3\n{10**12}\n1 1 1\n".encode(), "and it has 1"),
        "a.ldac": (f"{10**12} 0:1\n".encode(), "and has 1"),
        "lines.txt.gz": (huge("cats\n" * 9000, 3000), f"line 9001 is {too_long}"),
        "wide.txt.gz": (gzip.compress("😀 ".encode() * 500_000) * 3000, f"line 1 is {too_long}"),
        "folder/a.txt.gz": (huge("", 3000), too_long),
        "a.jsonl.gz": (huge('{"text": "', 3000, '"}'), too_long),
        "a.csv.gz": (
            huge('id,text\n1,"', 0) + gzip.compress(b"word " * 199_999 + b"end.\n") * 3000,
            f"the row at line 2 is {too_long}",
        ),
        "most.txt.gz": (huge("", MAX_CHARACTERS // 10**6), f'"n_tokens": {MAX_CHARACTERS // 5}'),
    }
    (tmp_path / "folder").mkdir()
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", SCRIPT, *(name.split("/")[0] for name in cases)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    outcomes = list(map(json.loads, result.stdout.splitlines()))
    for (name, (_, message)), (status, output) in zip(cases.items(), outcomes, strict=True):
        assert (status, message in output) == (0 if name == "most.txt.gz" else 2, True), output
    assert len(list(tmp_path.glob("store-*"))) == 1


def test_a_long_document_in_memory(ingest, monkeypatch):
    monkeypatch.setattr("dask_apm.reading.rows.MAX_CHARACTERS", 10)
    for document in ("cats " * 3, ["cats"] * 3):
        ingest.refuses([document], "document 0 is longer than the limit")


FAULTS = """
import resource
import numpy as np
from dask_apm.engine.tasks import task
def page_faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(40):
        [np.ones(1 << 20, np.uint8) for _ in range(16)]  # More than the heap's gaps hold.
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print(page_faults(), task(page_faults).compute(scheduler="sync"))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
@pytest.mark.parametrize("is_default", [True, False])
def test_tasks_reuse_freed_memory_unless_the_user_has_set_a_threshold(is_default):
    name = "MALLOC_TRIM_THRESHOLD_"
    threshold = defaults["distributed"]["nanny"]["pre-spawn-environ"][name] if is_default else 0
    output = subprocess.check_output(
        [sys.executable, "-c", FAULTS], env=os.environ | {name: str(threshold)}
    )
    outside, inside = map(int, output.split())
    assert (inside < outside / 10) == is_default


def test_a_workbook_whose_strings_are_past_the_limit(ingest, tmp_path, monkeypatch):
    pd.DataFrame({"text": ["Owls hunt"]}).to_excel(path := tmp_path / "a.xlsx")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", " " * 10_001)
    monkeypatch.setattr(excel, "MAX_UNPACKED", 10_000)
    ingest.refuses(path, "unpacks to more than the limit of 10,000 bytes of strings")
