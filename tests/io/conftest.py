import pytest

from gpusel.io.reader import read

MATRIX = "probe,s1,s2,s10\n01005,1,2.5,NA\nNA,4,,6e-1\n"
SHEET = "age,id,status\n50,s10,case\n61,s1,control\n72,s2,case\n"


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, and returns its path."""

    def save(content, name):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def load(saved):
    """Reads a matrix and a sheet, each given as its content or its path."""

    def load(matrix=MATRIX, sheet=SHEET, label="status", **options):
        matrix, sheet = (
            saved(content, name) if isinstance(content, str | bytes) else content
            for content, name in ((matrix, "m.csv"), (sheet, "sheet.csv"))
        )
        return read(matrix, sheet, label, **options)

    return load
