"""panel.json. Every later release must read each version of it, and give the same predictions."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gpusel import __version__
from gpusel.classifiers.final import Scaling
from gpusel.classifiers.models import FORMS
from gpusel.core.errors import InputError
from gpusel.core.fields import SCALAR, Fields, as_json
from gpusel.study.panel.adjustment import Adjustment, read_covariate
from gpusel.study.panel.calibration import Calibration
from gpusel.study.panel.matching import Feature
from gpusel.study.panel.predictor import Fit, Predictor
from gpusel.study.panel.preparation import STEPS, Step, count_wide
from gpusel.study.panel.scale import Landmarks, Reference

FORMAT = "gpusel-panel"
FORMAT_VERSION = 1
FILE_NAME = "panel.json"


def _of_fit(fit: Fit) -> dict[str, Any]:
    return {
        "model": {"form": fit.model.form, **vars(fit.model)},
        "scaling": vars(fit.scaling),
        "calibration": vars(fit.calibration),
        "references": [vars(reference) for reference in fit.references],
        "steps": [vars(step) for step in fit.steps],
        "batch": fit.batch and asdict(fit.batch),
        "adjustment": fit.adjustment and asdict(fit.adjustment),
        "companions": [asdict(feature) for feature in fit.companions],
        "landmarks": None if fit.landmarks is None else asdict(fit.landmarks),
        "background": fit.background,
    }


def _laid_out(value: Any, indent: str = "") -> str:
    """A line for each field, where `json` would give a line to each number."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(name)}: {_laid_out(item, inner)}" for name, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + json.dumps(one, allow_nan=False) for one in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)


def encode(predictor: Predictor) -> bytes:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "gpusel_version": __version__,
        "features": [asdict(feature) for feature in predictor.features],
        "named": predictor.named,
        "n_columns": predictor.n_columns,
        "classes": predictor.classes,
        "positive": predictor.positive,
        "classifier": predictor.classifier,
        "why_no_fit": predictor.why_no_fit,
        "fit": None if predictor.fit is None else _of_fit(predictor.fit),
    }
    return (_laid_out(as_json(content)) + "\n").encode()


def _read_features(fields: Fields, n_columns: int, name: str = "features") -> list[Feature]:
    return [
        Feature(
            one.value("id", *SCALAR),
            one.index("column", n_columns),
            one.value("gene", str, optional=True),
            one.index("occurrence", n_columns, optional=True),
        )
        for one in fields.parts(name)
    ]


def _read_landmarks(fit: Fields, n_columns: int) -> Landmarks | None:
    if fit.value("landmarks", dict, optional=True) is None:
        return None
    fields = fit.part("landmarks")
    features, parts = _read_features(fields, n_columns), fields.parts("references")
    if len(parts) != len(fit.parts("references")):
        raise fields.wrong("references", "as many as the panel's own")
    return Landmarks(features, [Reference.read(part, len(features)) for part in parts])


def _read_fit(fields: Fields, k: int, n_columns: int, n_classes: int, named: bool) -> Fit:
    steps, model, scaling = fields.parts("steps"), fields.part("model"), fields.part("scaling")
    n_wide = count_wide([step.choice("name", STEPS) for step in steps])
    background = fields.items("background", *SCALAR) if n_wide and named else None
    if background is not None and len(background) != n_columns:
        raise fields.wrong("background", f"{n_columns} ids")
    if not fields.parts("references"):
        raise fields.wrong("references", "a list of at least one")
    has_batch, adjusts = (
        fields.value(name, dict, optional=True) is not None for name in ("batch", "adjustment")
    )
    batch = read_covariate(fields.part("batch")) if has_batch else None
    companions, n_batches = _read_features(fields, n_columns, "companions"), batch.width if batch else 0
    return Fit(
        background,
        [
            Step.read(step, n_columns if at < n_wide else k + len(companions), n_batches)
            for at, step in enumerate(steps)
        ],
        batch,
        companions,
        Adjustment.read(fields.part("adjustment"), k) if adjusts else None,
        [Reference.read(reference, k) for reference in fields.parts("references")],
        _read_landmarks(fields, n_columns),
        Scaling(scaling.array("centre", k), scaling.array("scale", k, least=0)),
        FORMS[model.choice("form", FORMS)].read(model, k, n_classes),
        Calibration.read(fields.part("calibration"), n_classes),
    )


def _read(fields: Fields) -> Predictor:
    n_columns, named = fields.index("n_columns", 2**53), fields.value("named", bool)
    features = _read_features(fields, n_columns)
    classes = fields.items("classes", *SCALAR)
    if len(set(classes)) != len(classes) or len(classes) < 2 or len(set(map(type, classes))) > 1:
        raise fields.wrong("classes", "two or more different labels of one type")
    fitted = fields.value("fit", dict, optional=True) is not None
    return Predictor(
        features,
        named,
        n_columns,
        np.array(classes, object if isinstance(classes[0], str) else None),
        fields.index("positive", len(classes), optional=len(classes) > 2),
        fields.value("classifier", str),
        _read_fit(fields.part("fit"), len(features), n_columns, len(classes), named) if fitted else None,
        fields.value("why_no_fit", str, optional=fitted),
    )


def load(path: Path) -> Predictor:
    path = path / FILE_NAME if path.is_dir() else path
    not_a_panel = f"{path} is not a panel: give the {FILE_NAME} that a study saved"
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the panel {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{not_a_panel}. It is not valid JSON ({error}).") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{not_a_panel}.")
    if (version := content.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"The panel {path} has format version {version!r}, and gpusel {__version__} reads version "
            f"{FORMAT_VERSION}. Upgrade gpusel."
        )
    try:
        return _read(Fields(content))
    except InputError as error:
        raise InputError(f"The panel {path} is damaged: {error}. Save it again from its study.") from None
