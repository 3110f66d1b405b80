"""The page's data as compressed text, which is safe inside a script element."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import Any

# A browser unpacks a block of about so many bytes in a few milliseconds.
_BLOCK_BYTES = 1 << 18


def packed(value: Any) -> str:
    return _compressed(_as_json(value))


def packed_blocks(items: Sequence[Any], room: int) -> tuple[list[str], list[int]]:
    """Lists of the first items, in at most `room` characters with a space between any two.

    With them comes the block of each item that was reached. One that is too large alone has -1.
    """
    texts, blocks, places, limit = (
        list(map(_as_json, items)),
        list[str](),
        list[int](),
        _BLOCK_BYTES,
    )
    while (start := len(places)) < len(texts):
        stop, size = start + 1, len(texts[start])
        while stop < len(texts) and size + len(texts[stop]) <= limit:
            stop, size = stop + 1, size + len(texts[stop])
        if len(block := _compressed(b"[%b]" % b",".join(texts[start:stop]))) < room:
            places += [len(blocks)] * (stop - start)
            blocks.append(block)
            room -= len(block) + 1
        elif stop > start + 1:
            limit = size // 2
        elif size > _BLOCK_BYTES:
            places.append(-1)
        else:
            break
    return blocks, places


def _as_json(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode(errors="replace")


def _compressed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()
