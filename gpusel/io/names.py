"""What columns are called, whatever the case and punctuation."""

import re
from collections.abc import Iterable

from gpusel.core.errors import InputError, some

GENE = (
    "genesymbol", "genesymbols", "symbol", "hgncsymbol", "hugosymbol", "mgisymbol", "ucscrefgenename",
    "externalgenename", "genename", "gene", "genes", "ilmngene", "geneassignment",
)  # fmt: skip
CHROMOSOME = (
    "chr", "chromosome", "chrom", "chromosomename", "seqnames", "seqname", "cpgchrm", "chrhg38",
    "chromosomeannotation", "chromosomelocation", "chromosomallocation", "cytoband",
)  # fmt: skip
DESCRIPTIVE = {
    *CHROMOSOME, "description", "genedescription", "genetitle", "start", "end", "stop", "strand", "length",
    "genelength", "width", "pos", "position", "mapinfo", "coordinate", "genomiccoordinate", "gweight",
}  # fmt: skip
PROBE = {"probe", "probeid", "probeset", "probesetid", "idref", "targetid", "ilmnid"}
ANNOTATION = {
    *GENE, *DESCRIPTIVE, *PROBE, "id", "geneid", "entrez", "entrezid", "entrezgene", "entrezgeneid", "index",
    "unnamed0", "sampleid", "accession", "geneaccessionnumber",
}  # fmt: skip
"""Never samples, even if they hold numbers, and features only if their values are continuous."""

INDEX_NAME = "Unnamed: 0"
"""For row names that have no name. pandas calls them so."""

ID = re.compile(
    r"(|.*((?<!ac)(?<!lip)(?<!o)id|ids|identifier|accession|accessionnumber|barcode)|idref|.*names?|probe(set)?s?|features?|genes?"
    r"|.*symbol|cpgs?|samples?|patient|subject|index|rn|entrez(gene)?|unnamed0|indexlevel0|mz|.*elementref)"
)
_ID_SUFFIX = r"(id|no|nr|num|number|code|barcode|name|identifier|uuid|tag|submitterid)"
SUBJECT = re.compile(
    r"((bcr|study|matched|twin|host|submitted)?(patient|subject|subj|donor|pair|individual|participant|person"
    rf"|volunteer)s?{_ID_SUFFIX}?|(cases)?(cases?|twin|pt|pat|indiv)(id|uuid|barcode|submitterid)|usubjid|pid)(ch1)?"
)
SAMPLE = re.compile(rf"samples?{_ID_SUFFIX}?")
ANIMAL = re.compile(
    rf"(animal|mouse|mice|rat|pig|dog|cow|sheep|horse|rabbit|monkey|macaque|fish|bird)s?{_ID_SUFFIX}?(ch1)?"
)
BATCH_NAMES = (
    r".*batch.*",
    r"cohort|study|dataset|platform",
    r".*plate(id|no|number)?|slide|chip(id)?|sentrix(id|barcodea?)|run(id)?|lane",
    r"(scan|run|processing|hyb(ridi[sz]ation)?)?date|cent(er|re)|site|lab",
)
"""The likeliest first."""
_PUNCTUATION = re.compile(r"[\W_]+")


def plain(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold()


def names_ids(name: str) -> bool:
    return bool(ID.fullmatch(plain(name)))


def names_subjects(name: str) -> bool:
    return bool(SUBJECT.fullmatch(plain(name)))


def names_batches(name: object) -> bool:
    return any(re.fullmatch(pattern, plain(str(name))) for pattern in BATCH_NAMES)


def is_animal_name(name: str) -> bool:
    return bool(ANIMAL.fullmatch(plain(name)))


def first_called(names: Iterable[str], choices: Iterable[str]) -> str | None:
    """The name that matches the earliest of `choices`."""
    known = {plain(name): name for name in reversed(list(names))}
    return next((known[choice] for choice in choices if choice in known), None)


def find(names: Iterable[str], wanted: str) -> list[str]:
    """The names that are `wanted` exactly, or else nearly."""
    names = list(names)
    return [name for name in names if name == wanted] or [
        name for name in names if plain(name) == plain(wanted) != ""
    ]


def column_named(names: Iterable[str], wanted: str, where: object) -> str:
    names = list(names)
    found = find(names, wanted)
    if not found:
        raise InputError(f"There is no column {wanted!r} in {where}. Choose from: {some(names, 200)}.")
    if len(found) > 1:
        raise InputError(f"There are several columns {some(found)} in {where}. Rename all but one.")
    return found[0]
