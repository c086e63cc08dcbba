"""What a name says beyond its role, such as whether a metric should be low or high."""

import re
from collections.abc import Mapping, Sequence

from sweep_tool.names import columns_like, last_part, plain, words
from sweep_tool.roles import Role, Roles
from sweep_tool.roles.guessing import LAST_RATE, guess

_LIKE_A_LOSS = re.compile(
    r"\b(ppl|perplexity|bpb|bpc|nll|ce|xent|cross entropy|bits per byte|error|err|[rm]mse|mse|mae|wer)\b"
)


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
    return bool(re.search(rf"({LAST_RATE})$", " ".join(words(name))))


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
