import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusel import InputError
from gpusel.core.specs import alternatives, build

TABLE = {"my-step": lambda first=0, other=None: (first, other)}
literals = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(-9, 9), st.text("ab,|()[]=: "))


@given(literals | st.lists(literals, max_size=3))
def test_any_literal_comes_back(value):
    assert build(TABLE, f"my-step(other={value!r})", "step") == (0, value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" My_Step : 3 ", (3, None)),
        ("my-step:mode", ("mode", None)),
        ("my-step:0.5(other=false)", (0.5, False)),
        ("my-step(other=[ttest, anova:5])", (0, ["ttest", "anova:5"])),
    ],
)
def test_values_need_no_quotes(text, expected):
    assert build(TABLE, text, "step") == expected


def test_alternatives_multiply():
    assert alternatives("a:1|b, c(x=1|2, y=[3, 4])") == [
        f"{first},c(x={x}, y=[3, 4])" for first in ("a:1", "b") for x in (1, 2)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my-step(", "Cannot understand"),
        ("my-step(3)", "Cannot understand"),
        ("my-step(z=1)", "no setting 'z'"),
    ],
)
def test_bad_text_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        build(TABLE, text, "step")


def test_text_is_never_run():
    assert build(TABLE, "my-step(other=print(1))", "step") == (0, "print(1)")
