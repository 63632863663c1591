"""Delimited text to numbers in one pass, on the CPU. Only plain decimals are read; other cells are set aside.

Positions are unsigned, which spares Numba's test for a negative index at every byte.
"""

import math
from functools import partial

import numpy as np

from gpusel_kernels.compiler import Array, compile_for_cpu, on_cpu

KEPT_TEXT, SKIPPED = -1, -2
"""The slots of columns that hold no numbers."""

NEWLINE, SPACE, QUOTE, HASH, PLUS, MINUS, ZERO, LETTER_E, LETTER_N, LETTER_A = b'\n "#+-0eNA'
LOWER_CASE = 32
ONE, TEN = np.uint64(1), np.uint64(10)
MOST_DIGITS = 19
TENS = 10.0 ** np.arange(23)
"""All that float64 holds exactly."""
FIVES = 5 ** np.arange(23)
UNIT = 1 << 52


@on_cpu
def _digits(text: Array, at: np.uint64, whole: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Append digits to `whole`, which may overflow."""
    while ZERO <= text[at] <= ZERO + 9:
        whole = whole * TEN + np.uint64(text[at] - ZERO)
        at += ONE
    return at, whole


@on_cpu
def _nearest(whole: np.uint64, power: int) -> float:
    """The float nearest to whole · 10^power, or NaN if that takes longer arithmetic."""
    if abs(power) >= len(TENS):
        return math.nan
    value = np.float64(whole) / TENS[-power] if power < 0 else np.float64(whole) * TENS[power]
    if whole < np.uint64(2 * UNIT):
        # Both operands were exact (Clinger, 1990).
        return value
    bits = np.float64(value).view(np.int64)
    significand, shift = (bits & (UNIT - 1)) + UNIT, 1075 - (bits >> 52) + power
    if power >= 0 or shift < 0:
        return math.nan
    # The error, in last places times 5^−power, is so small that products modulo 2⁶⁴ give it exactly.
    five = FIVES[-power]
    error = np.int64((whole << np.uint64(shift)) - np.uint64(significand) * np.uint64(five))
    step = (2 * error + five) // (2 * five)
    same_spacing = error == 0 or UNIT < significand + step < 2 * UNIT
    return np.int64(bits + step).view(np.float64) if same_spacing else math.nan


@on_cpu
def _decimal(text: Array, start: np.uint64, mark: int) -> tuple[np.uint64, float]:
    """Where the number ends, and its value; `start` and NaN if there is no plain one."""
    first = start + np.uint64(text[start] == MINUS)
    point, whole = _digits(text, first, np.uint64(0))
    at, power = point, 0
    if text[point] == mark:
        at, whole = _digits(text, point + ONE, whole)
        power = int(np.int64(point + ONE - at))
    count = int(np.int64(point - first)) - power
    while count > MOST_DIGITS and (text[first] == ZERO or text[first] == mark):
        count -= text[first] == ZERO
        first += ONE
    if text[at] | LOWER_CASE == LETTER_E:
        sign = text[at + ONE]
        first = at + ONE + np.uint64((sign == MINUS) | (sign == PLUS))
        at, exponent = _digits(text, first, np.uint64(0))
        count = count if 0 < np.int64(at - first) < 4 else 0
        power += int(np.int64(exponent)) * (-1 if sign == MINUS else 1)
    value = _nearest(whole, power) if 0 < count <= MOST_DIGITS else math.nan
    return start if math.isnan(value) else at, -value if text[start] == MINUS else value


@partial(on_cpu, inline=False)
def _usual_cells(
    text: Array, at: np.uint64, separator: int, mark: int, slots: Array, column: int, row: Array
) -> tuple[np.uint64, int]:
    """Read on while each cell is a bare number with a separator after it. Return the position and column."""
    for next_column in range(np.uint64(column), np.uint64(len(slots))):
        stop, value = _decimal(text, at, mark)
        if slots[next_column] < 0 or stop == at or text[stop] != separator:
            return at, int(np.int64(next_column))
        row[np.uint64(slots[next_column])], at = value, stop + ONE
    return at, max(column, len(slots))


@on_cpu
def _append(out: Array, used: int, text: Array, start: np.uint64, stop: np.uint64) -> int:
    for at in range(start, stop):
        out[used], used = text[at], used + 1
    out[used] = NEWLINE
    return used + 1


@compile_for_cpu
def scan_lines(
    text: Array,  # bytes, the last of them a line end
    separator: int,  # a space stands for any run of spaces
    mark: int,  # of decimals; −1 sets aside all numbers that have one
    slots: Array,  # for each column: its place in a row of `numbers`, KEPT_TEXT or SKIPPED
    numbers: Array,  # lines × slots; NaN for an empty cell, NA, or one that is set aside
    words: Array,  # as long as `text`: gets the kept text, a cell to a line
    aside: Array,  # as long as `text`: gets the cells set aside, a cell to a line
    places: Array,  # as many as `numbers`: gets those cells' flat positions in it
) -> tuple[int, int, int, int]:
    """Return how much of each output is used. Lines with only empty cells are passed over.

    The rows are −1 at a comment, a wrong number of cells, or a quote that does not enclose its whole cell.
    """
    at, rows, n_words, n_aside, n_places = np.uint64(0), 0, 0, 0, 0
    bare_mark = -1 if mark == separator else mark
    while at < np.uint64(len(text)):
        row, column, filled, words_before = numbers[rows], 0, False, n_words
        while True:
            before = column
            at, column = _usual_cells(text, at, separator, bare_mark, slots, column, row)
            filled |= column > before
            while text[at] == SPACE:
                at += ONE
            if separator == SPACE and text[at] == NEWLINE:
                break
            slot, quoted = slots[column] if column < len(slots) else SKIPPED, text[at] == QUOTE
            start, ending = at + np.uint64(quoted), QUOTE if quoted else separator
            at = known = start
            if slot >= 0:
                known, row[np.uint64(slot)] = _decimal(text, start, mark if quoted else bare_mark)
                if text[start] == LETTER_N and text[start + ONE] == LETTER_A:
                    known = start + ONE + ONE
                at = known
            while text[at] != ending and text[at] != NEWLINE:
                at += ONE
            if slot == KEPT_TEXT:
                n_words = _append(words, n_words, text, start, at)
            elif slot >= 0 and at != known:
                n_aside = _append(aside, n_aside, text, start, at)
                places[n_places], n_places = rows * len(row) + slot, n_places + 1
            if at > start:
                filled = True
                if column >= len(slots) or (column == 0 and text[start] == HASH):
                    return -1, 0, 0, 0
            if quoted:
                if text[at] != QUOTE or (text[at + ONE] != separator and text[at + ONE] != NEWLINE):
                    return -1, 0, 0, 0
                at += ONE
            column += 1
            if text[at] == NEWLINE:
                break
            at += ONE
        at += ONE
        if not filled:
            n_words = words_before
        elif column < len(slots):
            return -1, 0, 0, 0
        else:
            rows += 1
    return rows, n_words, n_aside, n_places
