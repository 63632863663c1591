"""The scanner's numbers against Python's `float`, to the last bit."""

from decimal import Decimal

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusel_kernels.scanning import scan_lines


def scanned(cells):
    """The values, and which cells were set aside."""
    text = np.frombuffer((",".join(cells) + "\n").encode(), np.uint8)
    numbers, places = np.empty((1, len(cells))), np.empty(len(cells), np.int64)
    room = np.empty_like(text), np.empty_like(text)
    used = scan_lines(text, ord(","), ord("."), np.arange(len(cells)), numbers, *room, places)[3]
    return numbers[0], np.isin(np.arange(len(cells)), places[:used])


def share_set_aside(cells):
    values, aside = scanned(cells)
    expected = np.array([float(cell) for cell in cells])
    np.testing.assert_array_equal(values[~aside].view(np.int64), expected[~aside].view(np.int64))
    return aside.mean()


def test_usual_spellings_are_read_exactly():
    rng = np.random.default_rng(0)
    values = (rng.choice([-1, 1], 20_000) * 10 ** rng.uniform(-3, 9, 20_000)).tolist()
    for form in ("{!r}", "{:.6f}", "{:.15g}", "{:.18e}", "{:.3E}", "{:.0f}"):
        assert share_set_aside([form.format(value) for value in values]) == 0


def test_numbers_nearly_halfway_between_floats_and_beside_powers_of_two():
    powers = 2.0 ** np.arange(-12, 64)
    values = [*10 ** np.random.default_rng(1).uniform(-3, 18, 5000), *powers, *np.nextafter(powers, 0)]
    cells = []
    for value in values:
        middle = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
        for digits in (17, 18, 19):
            last = Decimal(10) ** (middle.adjusted() - digits + 1)
            cells += [f"{middle.quantize(last) + step * last:f}" for step in (-2, -1, 0, 1, 2)]
    assert share_set_aside(cells) < 0.15


@settings(max_examples=300)
@given(
    st.lists(
        st.from_regex(r"-?0{0,9}[0-9]{1,21}(\.[0-9]{0,24})?([eE][-+]?[0-9]{1,4})?", fullmatch=True),
        min_size=1,
    )
)
def test_any_decimal_is_exact_or_set_aside(cells):
    share_set_aside(cells)


def test_what_only_starts_like_a_number_is_set_aside():
    cells = ["-", ".", "1e", "1e+", "e5", "1.2.3", "1 2", "1x", "--1", "0x10", "NAN", "1-", "N", "-e1"]
    values, aside = scanned([*cells, "", "NA"])
    assert aside.tolist() == [True] * len(cells) + [False, False]
    assert np.isnan(values[-2:]).all()
