"""Decoding a stream of bytes as text."""

import codecs
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from gpusel.core.errors import InputError
from gpusel.core.progress import notice

UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
SINGLE_BYTE_ENCODINGS = ("cp1252", "iso8859-1")
"""The few non-ASCII characters of a table cannot tell these from other code pages, so no other is allowed."""
REMEDY = "Save it as UTF-8 (in Excel, 'CSV UTF-8') or as .xlsx."


def _detect_encoding(path: Path, sample: bytes) -> str:
    import chardet

    result = chardet.detect(
        sample,
        max_bytes=len(sample),
        include_encodings=UNICODE_ENCODINGS + SINGLE_BYTE_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
    )
    if result["encoding"] is None:
        raise InputError(
            f"{path} holds binary data ({result['mime_type']}) in a format that gpusel does not read. Export "
            "the table as CSV or Parquet or, if the file is damaged, download it again."
        )
    return result["encoding"]


def decode_blocks(path: Path, blocks: Iterator[bytes]) -> Iterator[str]:
    """ASCII is the same in UTF-8 and in every code page, so the first other block decides the encoding."""
    for block in blocks:
        if not block.isascii() or b"\0" in block:
            break
        yield block.decode("ascii")
    else:
        return
    # The block's last character may continue in the next one.
    sample = block + next(blocks, b"")
    encoding = _detect_encoding(path, sample)
    if is_single_byte := encoding in SINGLE_BYTE_ENCODINGS:
        notice(f"{path} is read as Western European text ({encoding}), since it is not UTF-8.")
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for block in chain([sample], blocks):
            # Any bytes are valid in a code page, so UTF-8 among them would be garbled without an error.
            if is_single_byte and not block.isascii() and not block.decode("utf-8", "ignore").isascii():
                raise InputError(
                    f"{path} mixes encodings, or is neither Unicode nor Western European text. {REMEDY}"
                )
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise InputError(
            f"{path} starts as {encoding} text, but is truncated or mixes encodings ({error}). {REMEDY}"
        ) from error
