"""The digest that tells one checkout of a version from another."""

import shutil

from helpers import ROOT

from dask_apm.engine.tasks import release, source_digest


def test_the_same_code_anywhere_has_one_digest(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(ROOT / "dask_apm", tmp_path / ".venv/site-packages/x", ignore=ignore)
    errors = copy / "errors.py"
    errors.write_bytes(errors.read_bytes().replace(b"\n", b"\r\n"))
    (copy / ".#errors.py").symlink_to("an editor's lock")
    (copy / "._errors.py").write_bytes(b"\xff")
    (copy / ".ipynb_checkpoints").mkdir()
    (copy / ".ipynb_checkpoints/errors.py").write_text("old")
    assert f"(source {source_digest(copy)})" in release()


def test_any_edit_changes_the_digest(tmp_path):
    packages = [
        {"a.py": "x = 1\n", "b/c.py": "x = 2\n"},
        {"a.py": "x = 1\n", "b/c.py": "x = 3\n"},
        {"a.py": "x = 2\n", "b/c.py": "x = 1\n"},
        {"a.py": "x = 1\n", "d/c.py": "x = 2\n"},
        {"a.py": "x = 1\nx = 2\n", "b/c.py": ""},
        {"a.py": "x = 1\n", "b/c.py": "x = 2\n", "b/__init__.py": ""},
    ]
    for number, files in enumerate(packages):
        for name, text in files.items():
            (path := tmp_path / str(number) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    assert len(set(map(source_digest, tmp_path.iterdir()))) == len(packages)
