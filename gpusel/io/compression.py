"""Reading a file's decompressed content."""

import zipfile
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO

from gpusel.core.errors import InputError, some

SUFFIXES = (".gz", ".bgz", ".bz2", ".xz", ".zst", ".zip")
BLOCK_BYTES = 1 << 20
ZIP_ENCRYPTED_FLAG = 1


def get_content_suffix(path: Path) -> str:
    """The extension in lower case, without that of the compression."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in SUFFIXES else suffix


def _open_only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    # macOS adds hidden metadata files to every archive.
    names = [
        name
        for name in archive.namelist()
        if not (name.endswith("/") or PurePosixPath(name).name.startswith(("._", ".DS_Store")))
    ]
    if any(name.startswith("xl/workbook.") for name in names) or {"mimetype", "content.xml"} <= {*names}:
        extension = ".ods" if "mimetype" in names else ".xlsx"
        raise InputError(
            f"{path} is an Excel or OpenDocument workbook ({extension}). Rename it to end in {extension}, or "
            "export the worksheet as CSV."
        )
    if any(member.flag_bits & ZIP_ENCRYPTED_FLAG for member in archive.infolist()):
        raise InputError(f"{path} is a password-protected zip archive. Extract it with its password.")
    if names and all(name.endswith(".npy") for name in names):
        raise InputError(
            f"{path} is a NumPy .npz archive of the arrays {some(names, 3)}. Load it with numpy.load, and "
            "save the dense matrix with numpy.save as .npy."
        )
    if len(names) != 1:
        raise InputError(
            f"{path} is a zip archive of {len(names):,} files ({some(names, 3)}), and gpusel reads only an "
            "archive of one. Extract the file that you need."
        )
    return archive.open(names[0])


def read_blocks(path: Path) -> Generator[tuple[bytes, int]]:
    """Yield each block of the content, and how many bytes of the file were consumed (0 for a pipe)."""
    from xopen import xopen

    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        # Without a name, xopen goes by the content. Browsers decompress downloads and keep their extension.
        file.raw.name = None  # type: ignore[attr-defined]
        try:
            source: IO[bytes] = file
            if file.seekable() and zipfile.is_zipfile(path):
                source = _open_only_member(path, stack.enter_context(zipfile.ZipFile(file)))
            content = stack.enter_context(xopen(source, "rb", threads=0))
            while block := content.read(BLOCK_BYTES):
                yield block, file.tell() if file.seekable() else 0
        except (InputError, ImportError, MemoryError):
            raise
        except Exception as error:  # Each decompressor has its own exception classes.
            raise InputError(
                f"{path} is truncated or damaged, or cannot be decompressed ({error}). Download or save it "
                "again."
            ) from error
