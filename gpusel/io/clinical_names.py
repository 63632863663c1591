"""Column names that denote sample data and not a measured feature."""

import re

from gpusel.io.names import plain

CLINICAL_WORDS = {
    "age", "sex", "gender", "male", "female", "bmi", "race", "ethnicity", "ancestry", "weight", "height",
    "education", "smoking", "smoker", "smoke", "packyears", "pack", "alcohol", "parity", "menopause",
    "stage", "grade", "gleason", "ecog", "karnofsky", "mmse", "moca", "braak", "purity", "size", "pmi", "rin",
    "os", "pfs", "dfs", "rfs", "dss", "dfi", "pfi", "survival", "vital", "death", "dead", "event", "censored",
    "time", "timepoint", "days", "months", "years", "year", "visit", "followup", "follow", "duration",
    "label", "class", "target", "outcome", "group", "status", "diagnosis", "disease", "condition",
    "phenotype", "response", "responder", "relapse", "recurrence", "treatment", "therapy", "dose", "subtype",
    "replicate", "order", "fold", "split", "id", "mrn", "number", "diabetes", "hypertension",
}  # fmt: skip
QUALIFIERS = {
    "at", "in", "of", "to", "is", "has", "up", "last", "first", "initial", "baseline", "current", "ever",
    "overall", "free", "progression", "onset", "birth", "gestational", "maternal", "enrollment", "collection",
    "draw", "surgery", "index", "tumor", "tumour", "pathologic", "pathological", "clinical", "histologic",
    "histological", "ajcc", "tnm", "t", "n", "m", "y", "yr", "yrs", "day", "week", "weeks", "month", "kg",
    "mm", "g", "lb", "lbs", "score", "code", "coded", "num", "numeric", "binary", "type", "point", "history",
    "sample", "patient", "subject", "record", "study", "lab", "body", "library", "injection", "run", "row",
    "cm", "dx", "z", "scaled", "ch", "er", "pr", "case", "control", "bio", "biological", "technical",
}  # fmt: skip
"""Words that a clinical name may also have. "Sex hormone-binding globulin" has others, and is a feature."""
COMMON_NAMES = {
    spell(name)
    for name in ("age", "sex", "gender", "bmi", "batch", "label", "class", "outcome", "diagnosis")
    for spell in (str.lower, str.title, str.upper)
}
"""Sample data at any index among the features."""

CLINICAL_PHRASE = re.compile(
    r"bodymassindex|lengthofstay|(sample|record|lab|study|case)(no|nr|num|code|index)"
)
UNIT = r"per|([kmuµ]?g|[cm]?m|kgm)[23²³]?|[md]?l|c?gy|cc|in(ch(es)?)?|pct|h(rs?|ours?)?|min|d|wks?|mos?"
UNIT_SUFFIX = re.compile(rf"(?i)(kg\W?m2|([\W_]{{1,3}}({UNIT})(\W[23])?){{1,4}}\W?)$")
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
COUNTER_NAME = re.compile(
    r"(unnamed|level|indexlevel)\d*|x|idx|index|ind|i|n|no|nr|num|number|seq|sn|s(l|r|erial)?no|serial(number)?"
    r"|obs|rank|count(er)?|line|row(s|no|nr|num|number|names?|id|idx|index)?"
)
GENERATED_NAME = re.compile(r"|#|№|X\.\d+|\.\.\.\d+|Unnamed.*")
"""What R, readr and pandas call a column of row names."""


def split_words(name: str) -> list[str]:
    return [word.lower() for word in WORD.findall(name)]


def is_clinical_name(name: str) -> bool:
    # Digits that touch a word make a gene symbol, such as BMI1, RIN2 or OS9; a unit may have them.
    name = UNIT_SUFFIX.sub("", re.sub(r"\(.*\)|\[.*\]|(?i::ch1)$", "", name))
    if re.search(r"\d", name) and not re.fullmatch(r"\D+[ ._]\d", name):
        return False
    if CLINICAL_PHRASE.fullmatch(plain(name)):
        return True
    words = {word for word in split_words(name) if not word.isdecimal()}
    return bool(words & CLINICAL_WORDS) and words <= CLINICAL_WORDS | QUALIFIERS


def is_counter_name(name: str) -> bool:
    return bool(GENERATED_NAME.fullmatch(name) or COUNTER_NAME.fullmatch(plain(name)))
