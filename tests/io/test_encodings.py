"""Encodings and compression, for every kind of text input."""

import bz2
import gzip
import io
import lzma
import os
import threading
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numcodecs import Zstd

from gpusel.core.errors import InputError
from gpusel.io import compression
from gpusel.io.files import text_lines
from gpusel.io.reader import read
from gpusel.report.sources import read_gene_sets

MATRIX = "probe\tSé1\tS2\r\nTNF–a\t1\t2.5\r\nµ2\t3\t4\r\n"
SHEET = "id;status\r\nSé1;Contrôle\r\nS2;Größe\r\n"


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "gzip in two members": lambda content: gzip.compress(content[:9]) + gzip.compress(content[9:]),
    "bzip2 level 1": lambda content: bz2.compress(content, 1),
    "bzip2 level 9": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: bytes(Zstd(checksum=True).encode(content)),
    "zip": lambda content: build_zip({"table.txt": content}),
    "zip from macOS": lambda content: build_zip({"d/": b"", "d/t.txt": content, "__MACOSX/d/._t.txt": b"\0"}),
    "gzip in zip": lambda content: build_zip({"table.txt.gz": gzip.compress(content)}),
}
ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def check_all_inputs(saved, encode):
    data = read(
        saved(encode(MATRIX + "é3\t5\t6\r\n"), "m.txt"),
        saved(encode(SHEET), "s.csv"),
        "status",
        annotation=saved(encode("id,gene\r\nTNF–a,TNF\r\nµ2,Gène\r\né3,X\r\n"), "a.csv"),
        drop=saved(encode("probes to drop\r\né3\r\n"), "drop.txt"),
    )
    assert data.X.to_dict("index") == {"Sé1": {"TNF–a": 1, "µ2": 3}, "S2": {"TNF–a": 2.5, "µ2": 4}}
    assert data.y.tolist() == ["Contrôle", "Größe"]
    assert data.features["gene"].tolist() == ["TNF", "Gène"]
    assert read_gene_sets(saved(encode("Défense\t\tTNF\r\n"), "g.gmt")) == {"Défense": ["TNF"]}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_input_is_decoded(encoding, saved):
    check_all_inputs(saved, lambda text: text.encode(encoding))


@pytest.mark.parametrize("name", COMPRESSORS)
def test_every_input_is_decompressed(name, saved):
    check_all_inputs(saved, lambda text: COMPRESSORS[name](text.encode("cp1252")))


@pytest.mark.parametrize("name", COMPRESSORS)
def test_truncated_compressed_files_are_refused(name, saved):
    with pytest.raises(InputError, match=r"m\.csv.*truncated"):
        read(saved(COMPRESSORS[name](MATRIX.encode())[:-7], "m.csv"))


@pytest.mark.parametrize("suffix", compression.SUFFIXES)
def test_the_content_overrides_a_compression_suffix(suffix, saved):
    assert read(saved(MATRIX, f"m.tsv{suffix}")).X.shape == (2, 2)


def test_an_archive_of_several_files_is_refused(saved):
    with pytest.raises(InputError, match=r"zip archive of 2 files \('m.tsv', 's.csv'\)"):
        read(saved(build_zip({"m.tsv": MATRIX, "s.csv": SHEET}), "all.zip"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[gzip.compress(MATRIX.encode())], daemon=True).start()
    assert read(path).X.columns.tolist() == ["TNF–a", "µ2"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_non_ascii_character_may_come_after_megabytes(encoding, saved):
    rows = "".join(f"g{index},0.125,0.25\n" for index in range(180_000))
    X = read(saved(f"id,a,b\n{rows}µé,1,2\n".encode(encoding), "m.csv")).X
    assert X.columns[-2:].tolist() == ["g179999", "µé"]
    np.testing.assert_array_equal(X.iloc[:, -1], [1, 2])


@pytest.mark.parametrize("distance", [0, 3_000_000])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_mixed_encodings_are_refused(encodings, distance, saved):
    first, last = ("s,Contrôle\n".encode(encoding) for encoding in encodings)
    path = saved(first + b"x" * distance + last, "s.csv")
    with pytest.raises(InputError, match="mixes encodings"), text_lines(path) as lines:
        list(lines)


@given(
    lines=st.lists(st.text("ab ,\téµ–β中😀", min_size=1), min_size=1, max_size=8),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block_bytes=st.integers(8, 40),
)
def test_block_boundaries_change_nothing(tmp_path_factory, lines, line_end, encoding, block_bytes):
    path = tmp_path_factory.getbasetemp() / "blocks.txt"
    path.write_bytes("".join(line + line_end for line in lines).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compression, "BLOCK_BYTES", block_bytes)
        with text_lines(path) as text:
            first_line, rest = next(text), "".join(text.runs(5))
    assert [first_line, *rest.split("\n")[:-1]] == lines
