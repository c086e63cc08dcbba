"""The events of a sweep, each sent once on each channel. A worker runs this file as a program."""

import logging
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from sweep_tool.choose.registry import make_plan
from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.errors import SweepError
from sweep_tool.run.attempt.processes import is_alive, process_id
from sweep_tool.run.worker import signature
from sweep_tool.spec.language.values import map_text
from sweep_tool.spec.secrets import redact
from sweep_tool.spec.sweep import Sweep
from sweep_tool.status.opening import Others, Query, view_ahead
from sweep_tool.status.view import View, failures
from sweep_tool.store.files import short_hash
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import State
from sweep_tool.store.store import Store
from sweep_tool.store.told import MOST_TRIES, Told, Try
from sweep_tool.text import strict_json
from sweep_tool.watch.channels import addresses_of, command_of
from sweep_tool.watch.outlooks import Outlook, Outlooks

# The events of a sweep as it stands. Each has a name that stays the same at every look, so that it is told once.

_MOST_LISTED = 5


@dataclass(frozen=True)
class Event:
    kind: str
    name: str
    details: Callable[[], dict[str, Any]]  # the fields of its message, with `text`


def events_of(view: View, kinds: list[Any]) -> Iterator[Event]:
    launches = [each for each in view.owner.launches() if each.is_readable()]
    notifying = [each for each in launches if each.manifest.notifies]
    if not notifying:
        return
    if "failed" in kinds:
        yield from _failures(view, since=notifying[0])
    if "off_track" in kinds:
        for row, outlook in Outlooks().of(view):
            if outlook.track == "off":
                yield Event("off_track", row.id, partial(_about_off_track, view, row, outlook))
    if "finished" in kinds and _is_over(view, launches):
        yield Event("finished", notifying[-1].id, partial(_about_the_end, view))


def _label(view: View, row: Row) -> str:
    return " ".join([row.id[:8], *(f"{name}={row.params[name]}" for name in view.varied if name in row.params)])


def _failures(view: View, since: Launch) -> Iterator[Event]:
    """Yield one event for each cause in each launch. Runs that later fail alike are counted when the sweep ends."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for rows in (*failures(view), *failures(view, State.DIVERGED)):
        for row in rows:
            record = row.status.record
            claim = view.store.attempt(row.id, record.attempts).read_claim() if record.attempts else None
            if claim and record.ending and record.ending.ended >= since.began.timestamp():
                cause = "diverged" if row.status.state == State.DIVERGED else signature(row.status.reason or "")
                groups[f"{claim.launch} {cause}"].append(row)
    for name, rows in groups.items():
        yield Event("failed", name, partial(_about_failure, view, rows))


def _about_failure(view: View, rows: list[Row]) -> dict[str, Any]:
    status = rows[0].status
    lines = [f"{view.name}: {len(rows)} {'run' if len(rows) == 1 else 'runs'} {status.state}: {status.reason}"]
    lines += [_label(view, row) for row in rows[:_MOST_LISTED]]
    lines.append(f"To see why: sweep logs {rows[0].id[:8]}")
    return {"text": "\n".join(lines), "runs": [row.id for row in rows], "reason": status.reason}


def _about_off_track(view: View, row: Row, outlook: Outlook) -> dict[str, Any]:
    text = f"{view.name}: {_label(view, row)} is off track: {outlook.why_off}"
    text += f". It goes on, {outlook.forecast_text}" if outlook.forecast else ""
    return {"text": text, "runs": [row.id], **outlook.as_json()}


def _is_over(view: View, launches: list[Launch]) -> bool:
    """Say whether the sweep has come to its end, and not because the user stopped it."""
    rows = view.with_ancestors
    if launches[-1].is_stopped() or any(row.status.wanted for row in rows):
        return False
    endings = [ending for row in rows if (ending := row.status.record.ending)]
    if not endings or max(endings, key=lambda ending: ending.ended).state == State.CANCELLED:
        return False
    may_choose_more = any(each.manifest.steered and each.is_open() and not each.is_superseded() for each in launches)
    to_start, _ = view.to_start()
    return not (may_choose_more and to_start)


def _about_the_end(view: View) -> dict[str, Any]:
    states = Counter(row.status.state.value for row in one_per_run(view.points) if row.status.state != State.NEW)
    lines = [f"{view.name} has finished: {', '.join(f'{count} {state}' for state, count in states.items())}"]
    lines += [f"{len(rows)} failed: {rows[0].status.reason}" for rows in failures(view)[:_MOST_LISTED]]
    misses = Outlooks().misses(view)
    lines += misses
    fields: dict[str, Any] = {"states": dict(states)} | ({"outside": misses} if view.sweep.spec.expect else {})
    forecasts = []
    with suppress(SweepError):
        forecasts = view.prediction.forecasts() if view.prediction else []
    if forecasts:
        fields["targets"] = [forecast.as_json() for forecast in forecasts]
        lines += [f"{title:10} {text}" for forecast in forecasts for title, text in forecast.lines()]
        lines += view.prediction.verdicts() if view.prediction else []
    elif view.metric and view.sweep.knows_its_goal and (best := _best_run(view)):
        row, value = best
        fields["best"] = {"id": row.id, "value": value, "params": {name: row.params.get(name) for name in view.varied}}
        lines.append(f"The best run is {_label(view, row)}, with {view.metric.name}={value:.5g}")
    return {"text": "\n".join(lines), **fields}


def _best_run(view: View) -> tuple[Row, float] | None:
    results = [(row, value) for row in view.points if (value := view.result(row)) is not None]
    pick = max if view.metric and view.metric.goal == "max" else min
    return pick(results, key=lambda pair: pair[1], default=None)


# Sending each event once on each channel, whatever the number of workers, and again only if a try has failed.

Message = dict[str, Any]

_TIME_LIMIT = 30.0  # seconds for one try
_TRIES_IN_A_ROW, _PAUSE = 2, 1.0  # the other tries are left to later looks


def tell_news(view: View) -> None:
    section = view.sweep.spec.notify
    if section is None:
        return
    channels: dict[str, Callable[[Message], None]] = {}
    if section.command:
        channels["command"] = partial(_run_command, view.sweep)
    for number, address in enumerate(addresses_of(view.sweep) if section.url else (), 1):
        channels["url" if number == 1 else f"url{number}"] = partial(_post, address, number)
    store = Store(view.store.path)
    for event in events_of(view, section.events):
        message = cache(lambda event=event: {"event": event.kind, "sweep": view.name} | event.details())
        for channel, send in channels.items():
            key = f"{event.kind}-{short_hash(view.owner.file, event.name, length=16)}-{channel}"
            _send_once(store, store.told(view.name), key, message, send)


def _send_once(store: Store, told: Told, key: str, message: Callable[[], Message], send: Callable[..., None]) -> None:
    own_tries = 0
    while not told.was_sent(key):
        tries = told.tries(key)
        if tries and _is_under_way(tries[-1], store):
            time.sleep(_PAUSE / 4)  # so that this sender can take over if that one dies
            continue
        if len(tries) >= MOST_TRIES or own_tries >= _TRIES_IN_A_ROW or told.was_sent(key):
            return
        text = map_text(redact, message())  # before the claim, since it may take long
        if claimed := told.claim(key, len(tries), process_id()):
            own_tries += 1
            try:
                send(text)
            except SweepError as error:
                claimed.note_failure(str(error))
                time.sleep(_PAUSE)
            else:
                told.note_sent(key)


def _is_under_way(last: Try, store: Store) -> bool:
    return not last.failure and is_alive(last.sender) is not False and store.now() - last.began < 2 * _TIME_LIMIT


def _run_command(sweep: Sweep, message: Message) -> None:
    """What the command prints is dropped, since it may hold the address."""
    words = command_of(sweep)
    try:
        done = subprocess.run(
            words,
            input=(strict_json(message) + "\n").encode(),
            cwd=sweep.root,
            capture_output=True,
            timeout=_TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise SweepError(f"notify.command took more than {_TIME_LIMIT:.0f} s") from None
    except OSError as error:
        raise SweepError(f"notify.command cannot start: {error.strerror}") from None
    if done.returncode:
        raise SweepError(f"notify.command ended with exit code {done.returncode}")


def _post(address: Any, number: int, message: Message) -> None:
    """Apprise would wait only 4 s. A slower server may have got the message all the same, and would get it again."""
    import apprise

    logging.disable()  # Apprise and its libraries log the address
    address.socket_read_timeout = max(address.socket_read_timeout, _TIME_LIMIT)
    title = f"{message['sweep']}: {message['event'].replace('_', ' ')}"
    if not apprise.Apprise(address).notify(body=message["text"], title=title, body_format="text"):
        raise SweepError(f"{f'address {number} of ' if number > 1 else ''}notify.url did not accept the message")


if __name__ == "__main__":  # with a sweep file and its overrides
    file, *overrides = sys.argv[1:]
    try:
        query = Query(Path(file), tuple(overrides), others=Others.UNDER_WAY)
        tell_news(view_ahead(make_plan(query.file, query.overrides), query, may_write=False))
    except (SweepError, OSError) as error:
        sys.exit(f"warning: could not notify: {error}")
