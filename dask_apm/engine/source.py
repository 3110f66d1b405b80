"""A digest of the package's code, since two checkouts can differ under one version number."""

import hashlib
from pathlib import Path


def source_digest(package: Path) -> str:
    """Of each module's name and text, and so the same wherever and however it is installed."""
    names = (path.relative_to(package) for path in package.rglob("*.py"))
    digest = hashlib.sha256()
    for name in sorted(name.as_posix() for name in names if _is_module(name)):
        text = (package / name).read_bytes().replace(b"\r\n", b"\n")  # Git may change line ends.
        digest.update(f"{name} {len(text)}\n".encode() + text)
    return digest.hexdigest()[:12]


def _is_module(name: Path) -> bool:
    """Editors leave copies and locks, such as `.ipynb_checkpoints/fit.py` and `.#fit.py`."""
    return all(part.isidentifier() for part in name.with_suffix("").parts)
