"""Which column of a table plays which part."""

import re
from collections.abc import Iterable

from sweep_tool.errors import SweepError, suggest
from sweep_tool.suffixes import POWERS

# In order of preference, in lower case and without punctuation.
ALIASES = {
    "N": "nparams nonembeddingparameters nonembeddingparams n params parameters numparams numparameters nparameters "
    "paramcount parametercount modelsize size",
    "D": "tokens ntokens numtokens trainingtokens traintokens totaltokens tokensseen d datasetsize datasize",
    "C": "flops c flop compute trainingflop trainingflops trainflops totalflops",
    "loss": "valloss validationloss validloss evalloss finalvalloss testloss finalloss loss l trainloss trainingloss",
    "bits": "bits wbits weightbits bitwidth precision",
    "lr": "lr learningrate peaklr maxlr",
    "batch": "batchsize batchtokens globalbatchsize batch bs",
    "run": "runid run runname",
    "seed": "seed",
    "state": "state status",
}
_MEANINGS = {
    "N": "the model's size",
    "D": "tokens or FLOPs",
    "loss": "the loss",
    "lr": "the learning rate",
    "bits": "the precision",
}
_OPTIONS = {"N": "--n", "D": "--d", "loss": "--loss", "lr": "--lr", "bits": "--by"}
_UNIT = re.compile(r"\s*[(\[]\s*(?:in )?([^)\]]*)[)\]]\s*$")
_NOT_A_SCALE = re.compile(
    r"(non|excl\w*|incl\w*|without|with)\W*embed\w*|(tokens?|param\w*|flops?|\bof)\b|^(6nd|[ndc])$|,"
)
_POWER_OF_TEN = re.compile(r"[x×*]? ?(?:1?e|10 ?(?:\^|\*\*) ?)([-+]?\d\d?)")
_SCALES = {unit: 10.0**power for unit, power in (POWERS | {"": 0, "mio": 6, "mn": 6, "p": 15, "e": 18}).items()}
_SCALES["pf-day"] = 8.64e19


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).lower())


def unit_of(name: str) -> float | None:
    """A header such as `params (M)` or `FLOPs (1e18)` scales its column. None if its brackets hold something else."""
    match = _UNIT.search(name)
    unit = _NOT_A_SCALE.sub("", match[1].lower()).strip() if match else ""
    if power := _POWER_OF_TEN.fullmatch(unit):
        return 10.0 ** int(power[1])
    return _SCALES.get(unit.removesuffix("s"))


def named(name: str, columns: Iterable[str]) -> str:
    """A column that the user named, in whatever letter case."""
    columns = list(columns)
    alike = [column for column in columns if _plain(column) == _plain(name)]
    if name in columns or len(alike) == 1:
        return name if name in columns else alike[0]
    raise SweepError(f"there is no column '{name}'{suggest(name, columns)}")


def find(role: str, columns: list[str]) -> str | None:
    """By the whole name, or else by its last part, as in `config.n_params`."""
    for last_part in (False, True):
        for alias in ALIASES[role].split():
            if last_part and (len(alias) < 5 and alias != "lr"):
                continue
            found = [name for name in columns if _plain(re.split(r"[./]", name)[-1] if last_part else name) == alias]
            if len(found) > 1 and role in _OPTIONS:
                raise SweepError(
                    f"both {found[0]} and {found[1]} could be {_MEANINGS[role]}; choose with {_OPTIONS[role]}"
                )
            if found:
                return found[0]
    return None


def missing(role: str, columns: list[str]) -> SweepError:
    shown = ", ".join(columns[:25]) + ", ..." * (len(columns) > 25)
    return SweepError(f"no column looks like {_MEANINGS[role]}; name it with {_OPTIONS[role]} (the columns: {shown})")
