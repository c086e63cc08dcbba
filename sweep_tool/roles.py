"""What each key, column and metric means. It is declared or guessed here, and no other file reads meaning from a name.

Planning and workers load this file, so it needs neither NumPy nor pandas.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from sweep_tool.errors import suggest
from sweep_tool.names import columns_like, last_part, plain, unit_of, words, words_and_unit
from sweep_tool.suffixes import parse_count


class Role(StrEnum):
    SIZE = "size"  # the parameters that each token passes through
    TOTAL_SIZE = "total_size"  # all of them, where experts make that more
    TOKENS = "tokens"
    STEPS = "steps"
    FLOPS = "flops"
    SEED = "seed"
    LR = "lr"
    BATCH = "batch"
    WEIGHT_DECAY = "weight_decay"
    MOMENTUM = "momentum"
    HYPERPARAMETER = "hyperparameter"
    PRECISION = "precision"
    WIDTH = "width"
    DEPTH = "depth"
    SEQ_LEN = "seq_len"
    SCHEDULE = "schedule"
    UNIQUE_TOKENS = "unique_tokens"
    EPOCHS = "epochs"
    SHARE = "share"
    NUMBER = "number"
    CATEGORY = "category"
    LOSS = "loss"
    SCORE = "score"
    METRIC = "metric"  # any other measurement
    GPU_HOURS = "gpu_hours"
    GPUS = "gpus"  # how many a run had
    GPU_KIND = "gpu_kind"
    STATE = "state"
    RUN = "run"  # names the run, where rows are checkpoints
    TASK = "task"  # names the benchmark, where a run has a row for each
    IGNORE = "ignore"


SCALES = (Role.SIZE, Role.TOKENS, Role.FLOPS)
HYPERPARAMETERS = (Role.BATCH, Role.LR, Role.WEIGHT_DECAY, Role.MOMENTUM, Role.HYPERPARAMETER)  # each has a best value
COUNTS = (*SCALES, Role.TOTAL_SIZE, Role.STEPS, Role.UNIQUE_TOKENS)  # which may be written as 3B
MEASUREMENTS = (Role.LOSS, Role.SCORE, Role.METRIC, Role.GPU_HOURS)
NOT_SETTINGS = (*MEASUREMENTS, Role.GPUS, Role.GPU_KIND, Role.STATE, Role.RUN, Role.TASK, Role.IGNORE)
_ONLY_ONE = (*SCALES, Role.STEPS)

# Run ids and the names of walks depend on these, so they hold whatever is guessed, and can never change.
COUNT_KEYS = frozenset({"tokens", "n_params", "flops"})  # under these keys, a sweep file's `3B` is read as a number
SEED_KEY = "seed"  # runs that differ only in it, or in a declared seed, share a walk or a study

TRAINING_LOSSES = ("loss", "train_loss", "train/loss", "train.loss")  # the metrics that show a run's progress
ENDED_WELL = "done"


@dataclass(frozen=True)
class Roles:
    by_name: Mapping[str, Role] = field(default_factory=dict)
    declared: frozenset[str] = frozenset()
    main: Mapping[Role, str] = field(default_factory=dict)  # of the names that have a role, the one that stands for it
    tied: Mapping[Role, Sequence[str]] = field(default_factory=dict)  # where several could, so that none does

    def of(self, name: str) -> Role | None:
        return self.by_name.get(name)

    def name(self, role: Role) -> str | None:
        return self.main.get(role)

    def names(self, *roles: Role) -> list[str]:
        return [name for name, role in self.by_name.items() if role in roles]

    def without_seeds(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.of(name) is not Role.SEED]

    @cached_property
    def counted(self) -> list[str]:
        """The names under which `250M` can only be a number."""
        return self.names(Role.TOKENS, Role.UNIQUE_TOKENS, Role.STEPS, Role.FLOPS)

    def amount(self, role: Role, values: Mapping[str, Any]) -> float | None:
        """Return a run's size, its tokens or the like, if it has a positive one."""
        name = self.main.get(role, "")
        value = values.get(name)
        if isinstance(value, str):
            value = parse_count(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            return None
        return value if (unit := _unit(name)) == 1 else value * unit

    def flops(self, values: Mapping[str, Any]) -> float | None:
        """Return the cost of training a run: its own FLOPs, or else 6 N D."""
        name = self.main.get(Role.FLOPS, "")
        if own := self.amount(Role.FLOPS, values):
            return float(own)
        if values.get(name) == 0:  # as an evaluation may say
            return 0.0
        size, tokens = self.amount(Role.SIZE, values), self.amount(Role.TOKENS, values)
        return 6.0 * size * tokens if size and tokens else None

    def as_json(self) -> dict[str, dict[str, Any]]:
        """List what is declared, and the guesses that anything rests on."""
        return {
            name: {"role": role.value, "declared": name in self.declared}
            for name, role in self.by_name.items()
            if name in self.declared
            or role not in NOT_SETTINGS
            or (name == self.main.get(role) and role not in (Role.METRIC, Role.IGNORE))
        }

    def saved(self) -> dict[str, Any]:
        return {"by_name": self.by_name, "declared": sorted(self.declared), "main": self.main}

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> "Roles":
        by_name = {name: Role(role) for name, role in saved["by_name"].items()}
        return cls(by_name, frozenset(saved["declared"]), {Role(role): name for role, name in saved["main"].items()})


def describe(roles: Mapping[str, Mapping[str, Any]]) -> str:
    """Put the result of `as_json` in a line."""
    return ", ".join(
        f"{name}: {each['role']}{' (declared)' if each['declared'] else ''}" for name, each in roles.items()
    )


def role_named(text: object) -> Role:
    known = [role.value for role in Role]
    if text not in known:
        raise ValueError(f"there is no role '{text}'{suggest(str(text), known)}")
    return Role(str(text))


def overriding(higher: Mapping[str, Role], lower: Mapping[str, Role]) -> dict[str, Role]:
    """Merge two sets of declarations. A run has one size, so naming another takes the role from the first."""
    replaced = set(higher.values()) & set(_ONLY_ONE)
    return {**higher, **{name: role for name, role in lower.items() if name not in higher and role not in replaced}}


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
            kind = Role.NUMBER if all(map(_is_number, values[name])) else Role.CATEGORY
            guesses[name] = _Guess(kind, _Evidence.VALUES)

    main, tied = {}, {}
    for role in {guess.role for guess in guesses.values()}:
        best = min(guess for guess in guesses.values() if guess.role == role)
        names = [name for name, guess in guesses.items() if guess == best]
        if len(names) > 1 and (role in (*_ONLY_ONE, Role.LOSS, Role.PRECISION) or role in HYPERPARAMETERS):
            tied[role] = names
        elif not (role is Role.PRECISION and best.evidence is _Evidence.WORD and len(values[names[0]]) < 2):
            main[role] = names[0]  # but a fixed `grad_dtype` says nothing of the weights
    by_name = {name: guesses[name].role for name in (*values, *declared) if name in guesses}
    return Roles(by_name, frozenset(declared), main, tied)


def fault_of(name: str, declared: Mapping[str, Role], values: Sequence[Any]) -> str | None:
    """Say why a name with these values cannot have the role that was declared for it."""
    role = declared[name]
    first = next(other for other, its_role in declared.items() if its_role is role)
    if role in _ONLY_ONE and first != name:
        return f"{first} has the role {role} too, and a run has only one; keep one of them"
    if role is Role.PRECISION:  # beside widths, it may have a value such as `none`
        wrong = [] if any(map(_is_width, values)) else list(values)
    else:
        wrong = [value for value in values if not _suits(role, name, value)]
    if not wrong:
        return None
    return f"its value {wrong[0]!r} cannot have the role {role}, which takes {_takes(role)}; correct one or the other"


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
_OF_THE_WHOLE = rf"^(?!.*\b({_A_PART}|max)\b).*"
# Patterns over a name's words. The first that matches, and that suits the values, gives the role.
_TELLING_WORDS = {
    Role.LOSS: r"^(?!.*\b(step|scale|weight|coef|std|z|aux|fn|type)\b).*\bloss\b",
    Role.SCORE: r"^(?!.*\b(step|std|stderr)\b).*\b(acc|accuracy|score|f1|bleu|sacrebleu|chrf|rouge\w*|auc|auroc|"
    r"reward|recall|exact match|em|pass|top ?[15]|mcc|win rate)\b",
    Role.METRIC: r"(loss|ppl|time|seconds|hours)$|\b(perplexity|step|stderr|(?<!max )grad norm)$|"
    r"^(created|updated|date|host|timestamp)",
    Role.SEED: r"seed\b",
    Role.SCHEDULE: r"sched|cooldown|anneal|(?<!weight )(?<!weight)decay|\b(min|final|end) ?(lr|learning rate)|\blr min",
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
_LIKE_A_LOSS = re.compile(
    r"\b(ppl|perplexity|bpb|bpc|nll|ce|xent|cross entropy|bits per byte|error|err|[rm]mse|mse|mae|wer)\b"
)
_WIDTH = re.compile(
    r"\b(u?int|[bnt]?f|(mx|nv)?(fp|int)|b?float|w|q)_?\d{1,2}|^\d{1,2}(\.\d+)?(\b|-?bit)|\be\dm\d", re.I
)
_GOOD_ENDS = ("done", "finished", "completed", "complete", "success", "succeeded", "successful", "ok", "converged")
_OTHER_STATES = ("crashed", "failed", "diverged", "killed", "running", "cancelled", "preempted", "timeout", "oom")


@lru_cache(maxsize=4096)
def _unit(name: str) -> float:
    return (unit_of(name) or 1) * words_and_unit(name)[1]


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
        is_a_part = known[0] in _ONLY_ONE and re.search(rf"\b({_A_PART})\b", before)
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
    if not is_setting and ENDED_WELL in states and states <= {ENDED_WELL, *_OTHER_STATES}:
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
        return 2 * sum(map(_is_width, values)) >= len(values)
    if role is Role.GPU_KIND:  # a number under `gpu` is an index or a count
        return not any(isinstance(value, int | float) for value in values)
    if role is Role.STATE:
        return any(state_word(name, value) == ENDED_WELL for value in values)
    is_in_doubt = guess.evidence is _Evidence.WORD or (plain(name) in _AMBIGUOUS and not name.isupper())
    if role in COUNTS and is_in_doubt and _unit(name) == 1 and unit_of(name):
        numbers = [value for value in values if isinstance(value, int | float)]
        if numbers and max(numbers) < _LARGE:
            return False
    return any(_suits(role, name, value) for value in values)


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


# What values can have a role.

_POSITIVE = (*COUNTS, Role.LR, Role.BATCH, Role.WIDTH, Role.DEPTH, Role.EPOCHS, Role.SEQ_LEN, Role.GPUS)
_NUMERIC = (*_POSITIVE, *HYPERPARAMETERS, Role.SHARE, Role.NUMBER, Role.LOSS, Role.SCORE, Role.GPU_HOURS)


def _is_number(value: Any) -> bool:
    """Text counts if it starts as a number does. Reading it is left to whoever needs its value."""
    if isinstance(value, str):
        return bool(re.match(r"\s*['+−-]?([.,]?\d|inf|nan)", value, re.I))
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_width(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_WIDTH.search(value))
    return _is_number(value) and 1 <= value <= 64


def _suits(role: Role, name: str, value: Any) -> bool:
    if role is Role.SEED:
        return not isinstance(value, float) or value.is_integer()
    if role is Role.STATE:
        return isinstance(value, str) or state_word(name, value) in (ENDED_WELL, *_OTHER_STATES)
    if role not in _NUMERIC:
        return True
    return _is_number(value) and (isinstance(value, str) or role not in _POSITIVE or value > 0)


def _takes(role: Role) -> str:
    if role in _NUMERIC:
        return "numbers above 0" if role in _POSITIVE else "numbers"
    takes = {Role.SEED: "whole numbers", Role.PRECISION: "widths such as 4 or fp8", Role.STATE: "words such as done"}
    return takes[role]


# What else names say.


def state_word(name: str, value: Any) -> str:
    """Return `ENDED_WELL`, or what else became of a run. A column such as `crashed` says it with true or false."""
    text = str(value).strip().lower()
    is_yes = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}.get(
        text.removesuffix(".0")
    )
    said = next((word for word in words(name) if word in (*_GOOD_ENDS, *_OTHER_STATES)), None)
    if plain(last_part(name)) in ("exitcode", "returncode"):
        return ENDED_WELL if is_yes is False else "failed"
    if said and is_yes is not None and len(words(name)) <= 2:
        if said in _GOOD_ENDS:
            return ENDED_WELL if is_yes else "failed"
        return said if is_yes else ENDED_WELL
    return ENDED_WELL if text in _GOOD_ENDS else text


def goal_of(metric: str, declared: Mapping[str, Role]) -> str | None:
    """Return min for a loss, max for a score, and None for a metric that is not known to be either."""
    role = declared.get(metric) or guess(metric)
    text = " ".join(words(metric))
    if role is Role.LOSS or (metric not in declared and (_LIKE_A_LOSS.search(text) or text.endswith("loss"))):
        return "min"
    return "max" if role is Role.SCORE else None


def is_plain_loss(metric: str) -> bool:
    """Say whether a metric is a loss that cannot truly be 0, unlike an auxiliary one."""
    return words(metric)[-1:] == ["loss"]


def shows_breakdown(metric: str) -> bool:
    """Say whether a NaN in this metric means that training itself has gone wrong."""
    return "grad" in metric or "loss" in metric


def names_a_schedule(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"(cos(ine)?|linear|const(ant)?|wsd|trapezoid)(_\w+)?", value))


def is_last_rate(name: str) -> bool:
    """Say whether a setting of the schedule is a learning rate, such as `min_lr`."""
    return "lr" in name.lower()


def is_about_a_score(name: str) -> bool:
    """Say whether a column holds a score's standard error or its step, and not the score."""
    return bool(re.search(r"(stderr|_step|_std)\b", name))


def own_loss_of(score: str, names: Sequence[str]) -> str | None:
    """`eval/piqa/acc` may have `eval/piqa/loss` beside it, and `accuracy_last5` may have `task_loss_last5`."""
    prefix, suffix = "", ""
    if match := re.fullmatch(r"(.+[/._])(acc|accuracy|score)(_norm)?", score):
        prefix = match[1]
    elif match := re.fullmatch(r"(acc|accuracy|score)(_.+)", score):
        suffix = match[2]
    is_of_whole_run = prefix.strip("/._").lower() in ("", "eval", "val", "valid", "validation", "test", "train")
    loss = r"task_(loss|bpb|nll)" if is_of_whole_run else r"(task_)?(loss|bpb|bits_per_byte|nll)"
    patterns = [re.escape(prefix) + loss + re.escape(each) for each in dict.fromkeys([suffix, ""])]
    return next((name for pattern in patterns for name in names if re.fullmatch(pattern, name)), None)


def counterpart(name: str, role: Role | None, columns: Sequence[str], roles: Roles) -> str | None:
    """Find another table's column for the same quantity: by its name, by that name's last part, or by its role."""
    if name in columns:
        return name
    found = columns_like(name, columns) or [
        each for each in columns if plain(last_part(each)) == plain(last_part(name))
    ]
    if len(found) == 1:
        return found[0]
    has_one_meaning = role in (Role.LR, Role.BATCH, Role.PRECISION, Role.WEIGHT_DECAY, Role.UNIQUE_TOKENS)
    other = roles.name(role) if role and has_one_meaning else None
    return other if other in columns else None


def is_share_right(metric: str) -> bool:
    """Say whether a score counts right answers, so that it must be a fraction or a percentage."""
    return bool(re.search(r"\b(acc|accuracy|f1|auc|auroc|recall|exact match|em|top ?[15])\b", " ".join(words(metric))))


def is_reward(metric: str) -> bool:
    """Say whether a score has no natural top, so that a value of 40 is no percentage."""
    return bool({"reward", "rewards", "return", "returns", "elo"} & set(words(metric)))
