"""CLS class files, which have no ids: the labels follow the order of the matrix."""

from collections.abc import Iterator
from pathlib import Path

from gpusel.core.errors import InputError, some


def read_labels(path: Path, lines: Iterator[str]) -> list[str]:
    rows = [line.strip() for line in lines if line.strip()]
    if len(rows) >= 3 and rows[0].lower() in ("#numeric", "# numeric"):
        if any(row.startswith("#") for row in rows[2:]):
            raise InputError(f"{path} holds several numeric profiles. Keep only one.")
        return " ".join(rows[2:]).split()
    counts = rows[0].split()[:2] if rows else []
    if len(rows) < 3 or len(counts) < 2 or not all(map(str.isdecimal, counts)) or not rows[1].startswith("#"):
        raise InputError(
            f"{path} is not a whole CLS file. Line 1 must count the samples and classes, line 2 name the "
            "classes after a #, and line 3 give each sample's class."
        )
    names, labels = rows[1][1:].split(), " ".join(rows[2:]).split()
    if [len(labels), len(names)] != list(map(int, counts)):
        raise InputError(
            f"In {path}, line 1 promises {counts[0]} samples and {counts[1]} classes, but there are "
            f"{len(labels)} and {len(names)}. Correct it, or download the file again."
        )
    used = list(dict.fromkeys(labels))
    if {label.casefold() for label in used} <= {name.casefold() for name in names}:
        return labels
    if set(used) <= {str(code) for code in range(len(names))}:
        if used != sorted(used, key=int):
            code, position = next((code, index) for index, code in enumerate(used) if int(code) != index)
            raise InputError(
                f"In {path}, the labels are ambiguous: GenePattern reads {code} as {names[int(code)]!r}, "
                f"by its number, and GSEA as {names[position]!r}, by order of appearance. Write the class "
                "names themselves on line 3."
            )
        return [names[int(label)] for label in labels]
    # Other symbols take the names in order of appearance. Numbers out of order could mean either.
    if len(used) != len(names) or (all(map(str.isdecimal, used)) and used != sorted(used, key=int)):
        raise InputError(
            f"In {path}, it is unclear how the labels {some(used)} map to the classes {some(names)}. Write "
            "the class names themselves on line 3."
        )
    return [names[used.index(label)] for label in labels]
