"""The outcome: its column, and the classes to keep or merge."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpusel.core.errors import InputError, counted, some
from gpusel.core.outcome import FEW_CLASSES
from gpusel.core.progress import notice
from gpusel.io.sheets import (
    as_quantities,
    find_stray_text,
    folded,
    mask_missing_cells,
    mask_missing_labels,
    one_spelling,
)

Classes = str | Iterable[Any] | Mapping[str, Any]


def _unknown(name: object, known: Iterable[str]) -> InputError:
    return InputError(f"There is no class {str(name).strip()!r}. The classes are {some(sorted(known), 30)}.")


def _parse(text: str, known: list[str]) -> list[tuple[str | None, list[str]]]:
    """Read "control,PAH=HPAH+IPAH". The known labels guide it, since they may hold commas or plus signs."""
    label = r"\s*(" + "|".join(map(re.escape, sorted(known, key=len, reverse=True))) + r")\s*"
    member = re.compile(label + r"(\+|,|$)", re.IGNORECASE)
    choices: list[tuple[str | None, list[str]]] = []
    while text.strip(", "):
        named = None if member.match(text) else re.match(r"([^,=]+)=", text)
        text, members = text[named.end() :] if named else text, []
        while True:
            if not (found := member.match(text)):
                raise _unknown(re.split(r"[,+]", text)[0], known)
            members.append(found[1])
            text = text[found.end() :]
            if found[2] != "+":
                break
        choices.append((named[1].strip() if named else None, members))
    return choices


def _listed(members: Any) -> list[Any]:
    return list(members) if isinstance(members, Iterable) and not isinstance(members, str) else [members]


def _renaming(classes: Classes, known: list[str]) -> dict[str, str]:
    choices: list[tuple[str | None, list[Any]]]
    if isinstance(classes, str):
        choices = _parse(classes, known)
    elif isinstance(classes, Mapping):
        choices = [(str(name), _listed(members)) for name, members in classes.items()]
    else:
        choices = [(None, _listed(members)) for members in _listed(classes)]
    spelling = {folded(label): label for label in known}
    renaming: dict[str, str] = {}
    for name, members in choices:
        if absent := [member for member in members if folded(member) not in spelling]:
            raise _unknown(absent[0], known)
        labels = [spelling[folded(member)] for member in members]
        for label in labels:
            if label in renaming:
                raise InputError(f"classes names {label!r} twice. Put it in one class only.")
            renaming[label] = name or "+".join(labels)
    if len(set(renaming.values())) < 2:
        raise InputError(
            f"classes must keep at least two classes, as in 'control,PAH=HPAH+IPAH'; got {classes!r}."
        )
    return renaming


def _find_requested_marks(column: pd.Series, classes: Classes | None) -> set[str]:
    """The cells such as "unknown" or −9 that `classes` names, and that are therefore not missing."""
    cells = mask_missing_cells(column)
    marks = set(cells[mask_missing_labels(column).isna()].dropna())
    if classes is None:
        return set()
    if isinstance(classes, str):
        requested = [part.rpartition("=")[2] for part in re.split(r"[,+]", classes)]
    else:
        groups = classes.values() if isinstance(classes, Mapping) else _listed(classes)
        requested = [member for members in groups for member in _listed(members)]
    requested_names = set(map(folded, requested)) - {""}
    if empty_marks := [
        cell for cell in column[cells.isna()].dropna().unique() if folded(cell) in requested_names
    ]:
        raise InputError(
            f"classes names {some(empty_marks)}, which is always read as missing. Rename that class in the "
            f"column {column.name!r}."
        )
    return {mark for mark in marks if folded(mark) in requested_names}


def _find_stray_labels(cells: pd.Series) -> pd.Series:
    """Text in a quantity, a word that occurs once among numeric codes, or a flagged class such as "1?"."""
    cells, stray = cells.dropna(), find_stray_text(cells)
    if len(stray) and cells.nunique() - stray.nunique() > FEW_CLASSES:
        return stray
    unflagged = cells.str.strip("?*!()[] ").str.rstrip(".,;:")
    is_stray = (unflagged != cells) & unflagged.map(folded).isin(cells.map(folded))
    is_number = pd.to_numeric(cells, errors="coerce").notna()
    if cells[is_number].nunique() > 1 and is_number.mean() > 0.75:
        is_stray |= ~is_number & ~cells.duplicated(keep=False)
    return cells[is_stray]


def _describe_missing_marks(cells: pd.Series) -> str:
    """For the cells of a label that are read as missing."""
    marks = [mark for mark in cells.dropna().unique() if mark]
    if not marks:
        return ""
    message = f" The values {some(marks)} are read as missing."
    if selectable := mask_missing_cells(cells).dropna().unique().tolist():
        return f"{message} To keep {some(selectable)} as a class, name it in --classes (classes= in Python)."
    return f"{message} If one is a class, rename it."


def outcome(column: pd.Series, classes: Classes | None, where: object) -> pd.Series:
    """Labels or numbers from a column of text. NaN marks the samples to leave out."""
    cells = mask_missing_labels(column, kept=_find_requested_marks(column, classes))
    numbers = as_quantities(cells)
    if numbers is None:
        if classes is None and len(stray := _find_stray_labels(cells)):
            raise InputError(
                f"In {where}, {column.name!r} has the stray text {some(stray.unique())} for the samples "
                f"{some(stray.index)}. Correct it, write NA, or list the classes to keep in --classes "
                "(classes= in Python)."
            )
        labels = one_spelling(cells)
        if merged := sorted(set(cells.dropna()) - set(labels.dropna())):
            notice(
                f"The labels {some(merged)} differ from others only in case or spacing, and are merged with "
                "them."
            )
    elif np.isinf(numbers).any():
        raise InputError(
            f"In {where}, {column.name!r} is infinite for {some(cells.index[np.isinf(numbers)])}. Write NA."
        )
    else:
        labels = numbers
    if labels.isna().all():
        raise InputError(
            f"In {where}, no sample of the matrix has a value for {column.name!r}. Choose another label."
        )
    if labels.isna().any():
        unlabelled = labels.index[labels.isna()]
        reason = _describe_missing_marks(column[labels.isna()])
        notice(f"Left out {counted(len(unlabelled), 'sample')} with no label: {some(unlabelled)}.{reason}")
    if classes is None:
        return labels
    names = labels if numbers is None else labels.map(lambda value: f"{value:.15g}", na_action="ignore")
    renaming = _renaming(classes, list(names.dropna().unique()))
    chosen = names.map(renaming)
    others = names[chosen.isna()].dropna()
    if len(others):
        notice(f"Left out {counted(len(others), 'sample')} of the other classes: {some(others.unique())}.")
    return labels.where(chosen.notna()) if all(old == new for old, new in renaming.items()) else chosen
