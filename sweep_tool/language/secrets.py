"""Secrets reach trainers through the environment alone. They are recognised by their variable's name."""

import os
import re

SECRET_NAME = re.compile(r"(^|_)(API_?KEY|ACCESS_KEY|SECRET|PASSWORD|PASSWD|CREDENTIALS)(_|$)|(^|_)TOKEN$", re.I)
_SHORTEST_SECRET = 8  # a shorter value, such as 1 or true, would match ordinary output
_PRINTED = re.compile(
    r"((?:API_?KEY|ACCESS_KEY|SECRET|PASSWORD|_TOKEN)\w{0,20}['\"]?\s?[=:]\s?['\"]?)[\w+/.-]{12,}", re.I
)


def redact(text: str) -> str:
    """Hide the secrets in a trainer's output, so that it can be copied into a record or a report."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and SECRET_NAME.search(name):
            text = text.replace(value, f"[{name}]")
    return _PRINTED.sub(r"\1[hidden]", text)
