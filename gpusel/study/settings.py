"""A study's settings: the defaults, overridden by a recipe, overridden by the caller."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from gpusel.core.errors import InputError, check_count, look_up
from gpusel.core.limits import MAX_PERMUTATIONS, MAX_SIZE_COUNT
from gpusel.evaluation.designs import named_design, three_way
from gpusel.evaluation.metrics import METRICS
from gpusel.evaluation.size_rules import SIZE_RULES

RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}
RECIPE_FORMAT = 1


@dataclass(frozen=True)
class Settings:
    """The keys of a recipe, which are also parameters of `discover`."""

    preprocess: Any = None
    method: Any = "forward-ridge"
    classifier: Any = "lr(C=0.1)"
    standardize: bool = True
    cv: Any = 10
    inner_cv: Any = 5
    sizes: Any = None
    max_size: int = 50
    size_rule: str = "1se"
    apparent_cv: Any = None
    apparent_max_size: int | None = None
    apparent_metric: str = "balanced_accuracy"
    permutations: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.standardize, bool):
            raise InputError(f"standardize must be true or false; got {self.standardize!r}.")
        for design in self.cv, self.inner_cv, self.apparent_cv:
            named_design(design)
        check_count("max_size", self.max_size)
        check_count("apparent_max_size", 1 if self.apparent_max_size is None else self.apparent_max_size)
        check_count("permutations", self.permutations, 0, maximum=MAX_PERMUTATIONS)
        check_seed(self.seed)
        look_up(SIZE_RULES, self.size_rule, "size_rule")
        if self.apparent_metric not in METRICS:
            raise InputError(
                f"apparent_metric must be one of {', '.join(METRICS)}; got {self.apparent_metric!r}."
            )

    @classmethod
    def of(cls, recipe: str | PathLike[str] | None, **given: Any) -> "Settings":
        """None in `given` stands for not given."""
        given = {
            key: list(islice(v, MAX_SIZE_COUNT + 1)) if isinstance(v, Iterator) else v
            for key, v in given.items()
            if v is not None
        }
        values = {} if recipe is None else _read_recipe(recipe)
        if "max_size" in given:
            values.pop("sizes", None)
        values |= given
        if designs := three_way(values.get("cv")):
            values["cv"], values["inner_cv"] = designs
        return cls(**values)


def check_seed(seed: int) -> int:
    if check_count("seed", seed, 0) >= 2**32:
        raise InputError(f"seed must be below 2**32; got {seed}.")
    return int(seed)


def recipe_text(recipe: str | PathLike[str]) -> str:
    """A built-in recipe by name, or a file."""
    path = Path(recipe).expanduser()
    if not (path.suffix or (path.is_file() and str(recipe) not in RECIPES)):
        path = look_up(RECIPES, str(recipe), "recipe")
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the recipe {path}: {getattr(error, 'strerror', error)}.") from error


def _read_recipe(recipe: str | PathLike[str]) -> dict[str, Any]:
    keys: Mapping[str, str] = {field.name.replace("_", "-"): field.name for field in fields(Settings)}
    try:
        written = tomllib.loads(recipe_text(recipe))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The recipe {recipe} is not valid TOML: {error}.") from error
    if (version := written.pop("format", RECIPE_FORMAT)) != RECIPE_FORMAT:
        raise InputError(
            f"The recipe {recipe} has format {version!r}; this gpusel reads format {RECIPE_FORMAT}."
        )
    return {look_up(keys, key, f"key in the recipe {recipe}:"): value for key, value in written.items()}
