"""Reading stored JSON strictly, with errors that name the field."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.core.errors import InputError, some

SCALAR = (str, int, float, bool)


@dataclass(frozen=True)
class Fields:
    """A JSON object, and the path to it."""

    content: dict[str, Any]
    path: str = ""

    def wrong(self, name: str, expected: str) -> InputError:
        return InputError(f"{self.path}{name} must be {expected}")

    def value(self, name: str, *kinds: type, optional: bool = False) -> Any:
        if name not in self.content:
            raise InputError(f"{self.path}{name} is missing")
        value = self.content[name]
        if type(value) not in kinds and not (optional and value is None):
            raise self.wrong(name, "of type " + " or ".join(kind.__name__ for kind in kinds))
        return value

    def choice(self, name: str, among: Collection[str]) -> str:
        if (value := self.value(name, str)) not in among:
            raise self.wrong(name, f"one of {some(among, 12)}")
        return value

    def index(self, name: str, stop: float, optional: bool = False) -> Any:
        value = self.value(name, int, optional=optional)
        if value is not None and not 0 <= value < stop:
            raise self.wrong(name, f"at least 0 and below {stop}")
        return value

    def items(self, name: str, *kinds: type) -> list[Any]:
        values = self.value(name, list)
        if not set(map(type, values)) <= set(kinds):
            raise self.wrong(name, "a list of " + " or ".join(kind.__name__ for kind in kinds))
        return values

    def part(self, name: str) -> "Fields":
        return Fields(self.value(name, dict), f"{self.path}{name}.")

    def parts(self, name: str) -> list["Fields"]:
        return [Fields(one, f"{self.path}{name}[{i}].") for i, one in enumerate(self.items(name, dict))]

    def array(self, name: str, *shape: int | None, gaps: bool = False, least: float = -np.inf) -> np.ndarray:
        """Finite numbers. None in `shape` is any length; with `gaps`, null is read as NaN."""
        described = " × ".join("n" if length is None else str(length) for length in shape)
        bound = f", none below {least:g}" * (least > -np.inf)
        error = self.wrong(name, (f"{described} finite numbers" if shape else "a finite number") + bound)
        try:
            cells = np.array(self.value(name, list, int, float), dtype=object)
            if not set(map(type, cells.ravel())) <= {int, float, type(None) if gaps else float}:
                raise error
            values = cells.astype(float)
        except InputError:
            raise
        except (ValueError, OverflowError):
            raise error from None
        fits = values.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, values.shape, strict=True)
        )
        if not fits or not values.size or np.isinf(values).any() or (values < least).any():
            raise error
        if np.isnan(values).any() and not gaps:
            raise error
        return values


def as_json(value: Any) -> Any:
    """Arrays as lists with null for NaN, and whatever JSON has no type for as text."""
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.where(np.isnan(value), np.array(None), value).tolist()
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, SCALAR) else str(value)
