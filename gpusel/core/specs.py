"""Steps written as text: `name`, `name:value` or `name(setting=value)`, with `|` between alternatives."""

import ast
import re
from collections.abc import Callable, Mapping
from inspect import signature
from itertools import product
from typing import Any

from gpusel.core.errors import InputError, look_up

STEP = re.compile(r"\s*(?P<name>[\w-]+)\s*(?::(?P<value>[^()]*))?(?:\((?P<settings>.*)\))?\s*", re.DOTALL)
WORDS = {"true": True, "false": False, "none": None}


def split(text: str, separator: str) -> list[str]:
    """Split outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        if text.startswith("[") and text.endswith("]"):
            return [_value(item) for item in split(text[1:-1], ",")]
        return WORDS.get(text.strip().lower(), text.strip())


def _parts(step: str) -> tuple[str, str | None, dict[str, str]]:
    match = STEP.fullmatch(step)
    settings = [item.partition("=") for item in split(match["settings"] or "", ",") if item] if match else []
    if not (match and all(equals for _, equals, _ in settings)):
        raise InputError(f"Cannot understand {step!r}. Write name, name:value or name(setting=value).")
    return match["name"], match["value"], {key.strip(): value.strip() for key, _, value in settings}


def _variants(step: str) -> list[str]:
    name, value, settings = _parts(step)
    head = name if value is None else f"{name}:{value.strip()}"
    choices = product(*([f"{key}={one}" for one in split(values, "|")] for key, values in settings.items()))
    return [f"{head}({', '.join(choice)})" if choice else head for choice in choices]


def alternatives(text: str) -> list[str]:
    """Every chain that `text` stands for: "a, b|c(x=1|2)" gives "a,b", "a,c(x=1)" and "a,c(x=2)"."""
    steps = ([variant for one in split(step, "|") for variant in _variants(one)] for step in split(text, ","))
    return list(dict.fromkeys(",".join(chain) for chain in product(*steps)))


def build(table: Mapping[str, Callable[..., Any]], step: str, kind: str, value_is: str | None = None) -> Any:
    """Construct a step. The value after a colon is the setting `value_is`, or else the first."""
    if len(alternatives(step)) > 1:
        raise InputError(f"{step!r} offers alternatives, which only discover and run can choose between.")
    name, value, written = _parts(step)
    make, settings = look_up(table, name, kind), {key: _value(text) for key, text in written.items()}
    known = {key: p for key, p in signature(make).parameters.items() if key != "device"}
    if value is not None:
        if not known:
            raise InputError(f"The {kind} {name!r} takes no value; got {step!r}.")
        settings[value_is or next(iter(known))] = _value(value)
    for key in settings.keys() - known.keys():
        raise InputError(f"The {kind} {name!r} has no setting {key!r}. It has: {', '.join(known) or 'none'}.")
    for key, parameter in known.items():
        if parameter.default is parameter.empty and key not in settings:
            raise InputError(f"The {kind} {name!r} needs a value, as in '{name}({key}=…)'.")
    return make(**settings)
