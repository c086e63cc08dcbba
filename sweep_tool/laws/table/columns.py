"""Which column of a table plays which role, such as the model's size N or the loss."""

import re
from collections.abc import Iterable, Sequence

from sweep_tool.errors import SweepError, suggest
from sweep_tool.suffixes import POWERS

# The names that each role goes by: in order of preference, in lower case and without punctuation.
ALIASES = {
    "N": "nparams nonembeddingparameters nonembeddingparams n params parameters numparams numparameters nparameters "
    "paramcount parametercount modelsize size",
    "D": "tokens ntokens numtokens trainingtokens traintokens totaltokens tokensseen d datasetsize datasize",
    "C": "flops c flop compute trainingflop trainingflops trainflops totalflops modelflops "
    "trainingcompute totalcompute computeflops computebudget flopbudget flopsbudget totalflos",
    "loss": "valloss validationloss validloss evalloss finalvalloss testloss finalloss loss l trainloss trainingloss",
    "bits": "bits wbits weightbits bitwidth precision",
    "lr": "lr learningrate peaklr maxlr",
    "batch": "batchsize batchtokens globalbatchsize batch bs",
    "run": "runid run runname",
    "seed": "seed",
    "state": "state status",
    "gpu_hours": "gpuhours gpuh",
}
# Parts of the names of columns that hold what a run measured, or when and where it ran.
_MEASUREMENT = re.compile(
    r"(loss|ppl|time|seconds|hours)$|^loss[\W_]|perplexity|accuracy|^(created|updated|date|host|timestamp)"
)
_MEANINGS = {
    "N": "the model's size",
    "D": "tokens or FLOPs",
    "loss": "the loss",
    "lr": "the learning rate",
    "bits": "the precision",
}
_OPTIONS = {"N": "--n", "D": "--d", "loss": "--loss", "lr": "--lr", "bits": "--by"}
_WITHOUT_SIZES = "a fit with --variables or --mixture can do without it"
_UNIT = re.compile(r"\s*[(\[]\s*(?:in )?([^)\]]*)[)\]]\s*$")
# Words that may share the brackets with a unit, as in `size (M params, excl. embeddings)`.
_NOT_A_SCALE = re.compile(
    r"(non|excl\w*|incl\w*|without|with)\W*embed\w*|(tokens?|param\w*|flops?|\bof)\b|^(6nd|[ndc])$|,"
)
_POWER_OF_TEN = re.compile(r"[x×*]? ?(?:1?e|10 ?(?:\^|\*\*) ?)([-+]?\d\d?)")
_SCALES = {unit: 10.0**power for unit, power in (POWERS | {"": 0, "mio": 6, "mn": 6, "p": 15, "e": 18}).items()}
_SCALES["pf-day"] = 8.64e19

# A column that goes by no usual name may still be the only one with such a word in its name.
_TELLING_WORDS = {"N": r"n?param(eter)?s?", "D": r"n?tok(en)?s?", "C": r"flops?|compute", "loss": r"loss"}
# With one of these words, it holds a part or a rate, and not the whole.
_NOT_THE_WHOLE = re.compile(
    r"\b(per|s|sec|second|rate|step|batch|gpu|device|mfu|peak|unique|warmup|eval|val|valid|test|max|vocab|seq|ratio|"
    r"embedding|embed|expert|norm|scale|weight|z|aux|time|hours|seconds|cost)\b"
)
_NOT_A_LOSS = re.compile(r"\b(step|scale|weight|coef|std|z|aux|fn|type)\b")
_PREFIXED = re.compile(r"\b(?:([kmgtpe])|(giga|tera|peta|exa))(flops?)\b|\b([kmbt])(params?|tokens?)\b")


def _plain(name: str) -> str:
    """Reduce a header to the form of the aliases: no unit, no punctuation, and lower case."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).lower())


def unit_of(name: str) -> float | None:
    """Return the factor in a header such as `params (M)` or `FLOPs (1e18)`, or None if its brackets are unknown."""
    match = _UNIT.search(name)
    unit = _NOT_A_SCALE.sub("", match[1].lower()).strip() if match else ""
    if power := _POWER_OF_TEN.fullmatch(unit):
        return 10.0 ** int(power[1])
    return _SCALES.get(unit.removesuffix("s"))


def words(name: str) -> list[str]:
    """Split a header such as `optim/peakLR (1e-3)` into its words, in lower case and without its brackets."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _UNIT.sub("", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def _words_and_unit(name: str) -> tuple[list[str], float]:
    """Take a unit out of the words of a name such as `total_gflops`, `params_M` or `tokens_in_billions`."""
    text = re.sub(r"\bpf(lops?)?( s)? days?\b", "flops pf-day", " ".join(words(name)))
    text = _PREFIXED.sub(lambda match: f"{match[3] or match[5]} {(match[1] or match[2] or match[4])[0]}", text)
    first, *rest = text.split() or [""]
    for word in rest:
        if word not in ("s", "n", "d", "c") and (unit := unit_of(f"({word})")) not in (None, 1):
            return [first, *(each for each in rest if each not in (word, "in"))], unit or 1.0
    return [first, *rest], 1.0


def unit_in_name(name: str) -> float:
    """Return the factor that the words of a size's name give, outside any brackets."""
    return _words_and_unit(name)[1]


def obvious(role: str, columns: list[str]) -> list[str]:
    """List the columns that have no usual name, but whose words say that they could play the role."""
    found = []
    for name in columns:
        own, unit = _words_and_unit(name)
        is_told = any(re.fullmatch(_TELLING_WORDS[role], word) for word in own)
        is_usual_with_unit = unit != 1 and "".join(own) in ALIASES[role].split()
        text = " ".join(own).replace("non embed", "non-")
        if is_usual_with_unit or (is_told and not (_NOT_A_LOSS if role == "loss" else _NOT_THE_WHOLE).search(text)):
            found.append(name)
    return found


def named(name: str, columns: Iterable[str]) -> str:
    """Find the column that the user named, in whatever letter case."""
    columns = list(columns)
    if name in columns:
        return name
    if len(found := alike(name, columns)) == 1:
        return found[0]
    raise SweepError(f"there is no column '{name}'{suggest(name, columns)}")


def alike(name: str, columns: Iterable[str]) -> list[str]:
    """List the columns that have this name, apart from letter case, punctuation and units."""
    return [column for column in columns if _plain(column) == _plain(name)]


def counterpart(name: str, columns: list[str]) -> str | None:
    """Find another table's column for the same quantity: by its name, by that name's last part, or by its role."""
    if name in columns:
        return name
    last_part = re.split(r"[./]", name)[-1]
    found = alike(name, columns) or [
        each for each in columns if _plain(re.split(r"[./]", each)[-1]) == _plain(last_part)
    ]
    if len(found) == 1:
        return found[0]
    return next((find(role, columns) for role in ("lr", "batch", "bits") if find(role, [name])), None)


def is_measurement(name: str) -> bool:
    return bool(_MEASUREMENT.search(name.lower()))


def find(role: str, columns: list[str]) -> str | None:
    """Find a role's column by its whole name, or else by its last part, as in `config.n_params`."""
    aliases = ALIASES[role].split()
    whole_names = [(name, _plain(name)) for name in columns]
    if found := _first_match(role, aliases, whole_names):
        return found
    unmistakable = [alias for alias in aliases if len(alias) >= 5 or alias == "lr"]  # `model.d` is not the tokens
    last_parts = [(name, _plain(re.split(r"[./]", name)[-1])) for name in columns]
    return _first_match(role, unmistakable, last_parts)


def _first_match(role: str, aliases: list[str], candidates: list[tuple[str, str]]) -> str | None:
    """Return the column that matches the earliest alias. Each candidate is a column and the text to compare."""
    for alias in aliases:
        found = [name for name, text in candidates if text == alias]
        if len(found) > 1 and role in _OPTIONS:
            raise SweepError(f"both {found[0]} and {found[1]} could be {_MEANINGS[role]}; choose with {_OPTIONS[role]}")
        if found:
            return found[0]
    return None


def missing(role: str, columns: list[str]) -> SweepError:
    """Make the error for a role that no column plays."""
    shown = first_few(columns, limit=25)
    if role in _OPTIONS and role in _TELLING_WORDS and len(likely := obvious(role, columns)) > 1:
        return SweepError(f"{first_few(likely, limit=6)} could each be {_MEANINGS[role]}; choose with {_OPTIONS[role]}")
    if role in ("C", "D"):  # either follows from the other
        return SweepError(
            f"no column looks like tokens or FLOPs; name it with --d if it holds tokens, or with --c if it holds FLOPs "
            f"(the columns: {shown}); {_WITHOUT_SIZES}"
        )
    message = f"no column looks like {_MEANINGS[role]}; name it with {_OPTIONS[role]} (the columns: {shown})"
    return SweepError(f"{message}; {_WITHOUT_SIZES}" if role == "N" else message)


def first_few(items: Sequence[str], *, limit: int) -> str:
    """List items for a message, with an ellipsis for those beyond the limit."""
    if len(items) > limit:
        return ", ".join([*items[:limit], "..."])
    return ", ".join(items)
