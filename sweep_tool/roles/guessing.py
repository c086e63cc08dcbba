"""Guessing the roles that are not declared, from one table of usual names."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from sweep_tool.names import last_part, plain, unit_of, unit_of_whole_name, words, words_and_unit
from sweep_tool.roles import COUNTS, ENDED_WELL, HYPERPARAMETERS, NOT_SETTINGS, ONLY_ONE, SCALES, Role, Roles
from sweep_tool.roles.values import OTHER_STATES, is_number, is_width, state_word, suits


def resolve(values: Mapping[str, Sequence[Any]], declared: Mapping[str, Role], settings: Collection[str] = ()) -> Roles:
    """Give each name its role. `values` has some of each one's values, without blanks.

    `settings` are the names that are known to be chosen, and not measured. Each of those gets some role.
    """
    guesses = {name: _Guess(role, _Evidence.DECLARED, place) for place, (name, role) in enumerate(declared.items())}
    for name, own in values.items():
        if name not in declared and (guess := _guess(name, own, is_setting=name in settings)):
            is_reported = f"{name}_step" in values and name not in settings  # as sweep writes a metric
            is_no_setting = is_reported and guess.role not in (*COUNTS, *NOT_SETTINGS)
            guesses[name] = guess._replace(role=Role.METRIC) if is_no_setting else guess
    guesses = _without_lesser_scales(guesses)
    for name in settings:
        if name not in guesses and name in values:
            kind = Role.NUMBER if all(map(is_number, values[name])) else Role.CATEGORY
            guesses[name] = _Guess(kind, _Evidence.VALUES)

    main, tied = {}, {}
    for role in {guess.role for guess in guesses.values()}:
        best = min(guess for guess in guesses.values() if guess.role == role)
        names = [name for name, guess in guesses.items() if guess == best]
        if len(names) > 1 and (role in (*ONLY_ONE, Role.LOSS, Role.PRECISION) or role in HYPERPARAMETERS):
            tied[role] = names
        elif not (role is Role.PRECISION and best.evidence is _Evidence.WORD and len(values[names[0]]) < 2):
            main[role] = names[0]  # but a fixed `grad_dtype` says nothing of the weights
    by_name = {name: guesses[name].role for name in (*values, *declared) if name in guesses}
    return Roles(by_name, frozenset(declared), main, tied)


def guess(name: str) -> Role | None:
    """Return the role that a name usually has, where nothing is known of its values."""
    found = _by_name(name)
    return found[0].role if found else None


def has_usual_name(name: str, role: Role) -> bool:
    """Say whether the name is one of the role's own, and does not merely hold a telling word."""
    return any(each.role is role and each.evidence < _Evidence.WORD for each in _by_name(name))


# The usual names.


class _Evidence(IntEnum):
    """Why a name has a role, from the strongest reason to the weakest."""

    DECLARED = 0
    WHOLE_NAME = 1
    LAST_PART = 2
    WORD = 3
    VALUES = 4


class _Guess(NamedTuple):
    role: Role
    evidence: _Evidence
    place: int = 0  # among the role's usual names


_ACTIVE_SIZES = "activeparams activeparameters nactiveparams numactiveparams activatedparams nparamsactive nactive"
# In order of preference, in lower case and without punctuation.
_USUAL_NAMES = {
    Role.SIZE: f"{_ACTIVE_SIZES} nparams modelnparams nonembeddingparameters nonembeddingparams n params parameters "
    "numparams numparameters nparameters paramcount parametercount modelsize size",
    Role.TOKENS: "tokens ntokens numtokens trainingtokens traintokens totaltokens tokensseen tokenbudget toks ntoks d "
    "datasetsize datasize",
    Role.FLOPS: "flops c flop compute trainingflop trainingflops trainflops totalflops modelflops trainingcompute "
    "totalcompute computeflops computebudget flopbudget flopsbudget totalflos",
    Role.STEPS: "steps maxsteps numsteps nsteps totalsteps trainsteps trainingsteps numtrainsteps numtrainingsteps "
    "maxtrainsteps maxiters maxiter trainiters numiters niters totaliters iters iterations numiterations "
    "maxiterations maxupdate maxupdates numupdates",
    Role.LOSS: "valloss validationloss validloss evalloss finalvalloss testloss finalloss loss l trainloss "
    "trainingloss",
    Role.PRECISION: "bits wbits weightbits bitwidth precision",
    Role.LR: "lr learningrate peaklr maxlr baselr",
    Role.BATCH: "batchsize batchtokens globalbatchsize batch bs bsz gbs",
    Role.SEED: "seed replicate replica",
    Role.WIDTH: "width dmodel nembd nembed hiddensize hiddendim embeddim embdim modeldim dim",
    Role.DEPTH: "depth nlayer nlayers numlayers numhiddenlayers layers",
    Role.UNIQUE_TOKENS: "uniquetokens u",
    Role.SEQ_LEN: "seqlen sequencelength seqlength maxseqlen maxseqlength contextlength ctxlen blocksize",
    Role.GPU_HOURS: "gpuhours gpuh",
    Role.GPUS: "gpus ngpus numgpus gpucount worldsize numdevices ndevices",
    Role.GPU_KIND: "gpukind gpu gputype gpuname gpumodel accelerator",
    Role.STATE: "state status",
    Role.RUN: "runid run runname",
    Role.TASK: "task benchmark",
    Role.IGNORE: "reason attempts hardware best predicted trial codeversion dataversion caveat held confirmation "
    "knownfrom",
}
_PLACES = {name: (role, place) for role, names in _USUAL_NAMES.items() for place, name in enumerate(names.split())}
_SHORTEST_LAST_PART = 5  # `model.d` is not the tokens
_SHORT_BUT_CLEAR = ("lr", "seed", "dim")
_AMBIGUOUS = ("n", "d", "c", "u", "size", "compute")  # only large values have their roles
_LARGE = 1e4

# With one of these words, a name holds a part or a rate, and not the whole.
_A_PART = (
    r"per|s|sec|second|rate|step|batch|gpu|device|mfu|peak|unique|warmup|eval|val|valid|validation|test|vocab|seq|"
    r"ratio|embedding|embed|expert|norm|scale|weight|z|aux|time|hours|seconds|cost|log|logging|save|checkpoint|"
    r"decay|cooldown|scheduler|schedule|accum|accumulation|new|parent|teacher"
)
# A name such as `lr_knee` may be a rate or a setting of the schedule. Unless it ends so, only its values can tell.
_ENDS_OF_A_RATE, _HIGHEST_RATE = ("lr", "rate", "learningrate", "max", "peak", "mult", "multiplier", "scale"), 0.1
LAST_RATE = r"\b(min|final|end|last|lowest|terminal) ?(lr|learning rate)|\b(lr|learning rate) (min|final|end|floor)"
_OF_THE_WHOLE = rf"^(?!.*\b({_A_PART}|max)\b).*"
# Patterns over a name's words. The first that matches, and that suits the values, gives the role.
_TELLING_WORDS = {
    Role.LOSS: r"^(?!.*\b(step|scale|weight|coef|std|z|aux|fn|type)\b).*\bloss\b",
    Role.SCORE: r"^(?!.*\b(step|std|stderr)\b).*\b(acc|accuracy|score|f1|bleu|sacrebleu|chrf|rouge\w*|auc|auroc|"
    r"reward|recall|exact match|em|pass|top ?[15]|mcc|win rate)\b",
    Role.METRIC: r"(loss|ppl|time|seconds|hours)$|\b(perplexity|step|stderr|(?<!max )grad norm)$|"
    r"^(created|updated|date|host|timestamp)",
    Role.SEED: r"seed\b",
    Role.SCHEDULE: r"sched|cooldown|anneal|(?<!weight )(?<!weight)decay|"
    rf"{LAST_RATE}|\b(phase|stage) ?[2-9] lr|\blr (drop|gamma|power|hold|milestone|step)",
    Role.BATCH: r"\b(batch|batchsize|bs|bsz|gbs)\b",
    Role.LR: r"\b(lr|learning ?rate)\b(?! warmup)",
    Role.WEIGHT_DECAY: r"\b(weight ?decay|wd)\b",
    Role.MOMENTUM: r"\b(beta ?[12]|b[12]|momentum)\b",
    Role.HYPERPARAMETER: r"\b(warmup|eps|epsilon|clip|clipping|max grad norm|dropout|init (std|scale))\b",
    Role.PRECISION: r"\b(bits?|[wa]bits|bitwidth|precision|dtype|format|fmt|quant|quantization)\b",
    Role.UNIQUE_TOKENS: r"\buniq(ue)?\b",
    Role.EPOCHS: r"^(?!.*\bper\b).*\bepochs?\b",
    Role.SIZE: rf"{_OF_THE_WHOLE}\bn?param(eter)?s?\b",
    Role.TOKENS: rf"{_OF_THE_WHOLE}\bn?tok(en)?s?\b",
    Role.FLOPS: rf"{_OF_THE_WHOLE}\b(flops?|compute)\b",
    Role.NUMBER: r"\b(experts|vocab|heads?|seq len|context length|sparsity)\b",
    Role.CATEGORY: r"\b(dataset|corpus|data|(train|training|data) set|optimizer|optim|opt|"
    r"arch|architecture|tokenizer|method|arm|source)$",
}


@lru_cache(maxsize=4096)
def _by_name(name: str) -> tuple[_Guess, ...]:
    """List the roles that a name suggests, the likeliest first."""
    found = []
    own, unit = words_and_unit(name)
    text, last = " ".join(words(name)).replace("non embed", "non-"), plain(last_part(name))
    if known := _PLACES.get(plain(name)):
        found.append(_Guess(known[0], _Evidence.WHOLE_NAME, known[1]))
    elif (known := _PLACES.get(last)) and (len(last) >= _SHORTEST_LAST_PART or last in _SHORT_BUT_CLEAR):
        before = " ".join(words(name.removesuffix(last_part(name))))
        is_a_part = known[0] in ONLY_ONE and re.search(rf"\b({_A_PART})\b", before)
        if not is_a_part:
            found.append(_Guess(known[0], _Evidence.LAST_PART, known[1]))
    elif unit != 1 and (known := _PLACES.get("".join(own))) and known[0] in SCALES:
        found.append(_Guess(known[0], _Evidence.WORD))
    with_no_unit = " ".join(own).replace("non embed", "non-")
    for role, pattern in _TELLING_WORDS.items():
        if re.search(pattern, with_no_unit if role in SCALES else text):
            found.append(_Guess(role, _Evidence.WORD))
    return tuple(found)


def _guess(name: str, values: Sequence[Any], *, is_setting: bool) -> _Guess | None:
    """A guess must also fit the values: `v1` is no precision, and a `size` of 8 is no model's."""
    for each in _by_name(name):
        if is_setting and each.role in NOT_SETTINGS:
            continue
        if _could_all_be(each, name, values):
            return each
    states = {state_word(name, value) for value in values}
    if not is_setting and ENDED_WELL in states and states <= {ENDED_WELL, *OTHER_STATES}:
        return _Guess(Role.STATE, _Evidence.VALUES)
    if not is_setting and {"state", "status"} & set(words(name)) and ENDED_WELL in states:
        return _Guess(Role.STATE, _Evidence.WORD)
    return None


def _could_all_be(guess: _Guess, name: str, values: Sequence[Any]) -> bool:
    """A few values may be mistakes, which the table's reader then names."""
    role = guess.role
    if not values or (role, name) == (Role.STATE, "state"):
        return True
    if role is Role.PRECISION:
        return 2 * sum(map(is_width, values)) >= len(values)
    may_be_no_rate = role is Role.LR and guess.evidence is _Evidence.WORD and words(name)[-1] not in _ENDS_OF_A_RATE
    if may_be_no_rate and any(isinstance(value, int | float) and value > _HIGHEST_RATE for value in values):
        return False
    if role is Role.GPU_KIND:  # a number under `gpu` is an index or a count
        return not any(isinstance(value, int | float) for value in values)
    if role is Role.STATE:
        return any(state_word(name, value) == ENDED_WELL for value in values)
    is_in_doubt = guess.evidence is _Evidence.WORD or (plain(name) in _AMBIGUOUS and not name.isupper())
    if role in COUNTS and is_in_doubt and unit_of_whole_name(name) == 1 and unit_of(name):
        numbers = [value for value in values if isinstance(value, int | float)]
        if numbers and max(numbers) < _LARGE:
            return False
    return any(suits(role, name, value) for value in values)


def _without_lesser_scales(guesses: dict[str, _Guess]) -> dict[str, _Guess]:
    """Beside a count of active parameters, other sizes are totals. A telling word counts only if a scale is lacking."""
    sure = {each.role for each in guesses.values() if each.role in SCALES and each.evidence < _Evidence.WORD}
    sizes = [name for name, each in guesses.items() if each.role is Role.SIZE]
    active = [name for name in sizes if {"active", "activated"} & set(words(name))]
    is_declared = any(guesses[name].evidence is _Evidence.DECLARED for name in sizes if name not in active)
    kept = {}
    for name, each in guesses.items():
        if name in sizes and active and not is_declared:
            kept[name] = each if name in active else each._replace(role=Role.TOTAL_SIZE)
        elif not (each.role in (Role.SIZE, Role.TOKENS) and each.evidence is _Evidence.WORD and len(sure) > 1):
            kept[name] = each
    return kept
