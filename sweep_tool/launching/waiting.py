"""Waiting for a launch's runs, and keeping workers on them meanwhile."""

import time
from collections.abc import Callable
from functools import partial

from sweep_tool.errors import SweepError
from sweep_tool.launching.starting import Launched
from sweep_tool.run.backlog import close_if_complete
from sweep_tool.run.steering import Steering
from sweep_tool.sites.executor import NoRoom
from sweep_tool.status.looking import followed
from sweep_tool.status.view import View
from sweep_tool.store.files import patiently
from sweep_tool.store.ledger import Status
from sweep_tool.store.records import State

MAX_BARREN_STARTS = 3  # workers in a row that come and go without starting a run
_ROOM_EVERY = 10.0  # seconds between tries, while other jobs fill the user's limit
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0  # seconds; a look may have been slow only because the file server stalled
_PAUSE_FOR_JOBS = 3.0
_PATIENCE = 10.0  # seconds for which to wait out errors of the store


Show = Callable[[View], None]


def watch(launched: Launched, show: Show) -> View:
    """Show each new view until none of the launch's runs is going on, and return the last.

    Ctrl-C stops an attached launch, and is raised again once its runs have saved. A scheduler's jobs carry on.
    """
    try:
        return _Watch(launched).until_over(show)
    except KeyboardInterrupt:
        if launched.executor.is_attached:
            launched.launch.stop()
            _Watch(launched).until_over(show)
        raise


class _Watch:
    def __init__(self, launched: Launched) -> None:
        self.view = launched.view
        self.launch = launched.launch
        self.executor = launched.executor
        self.ids = launched.ids
        self.last_full_look = time.monotonic()
        # These are as they were when the runs were last found without a worker.
        self.proposed = len(self.launch.wanted())
        self.attempts = -1
        self.barren_starts = 0
        self.awaits_room = launched.submitted.lacks_room and not launched.submitted.started
        self.next_try = time.monotonic() + _ROOM_EVERY

    def until_over(self, show: Show) -> View:
        while True:
            began = time.monotonic()
            if not patiently(partial(self._look, show), _PATIENCE):
                return self.view
            if self.executor.is_attached:  # the trainers need this machine's cores
                time.sleep(min(max(_SHORTEST_PAUSE, 10 * (time.monotonic() - began)), _LONGEST_PAUSE))
            else:
                time.sleep(_PAUSE_FOR_JOBS)

    def _look(self, show: Show) -> bool:
        """Look at the runs, and return whether to go on waiting."""
        was_open = self.launch.is_open()  # read first, so that the look includes its last batch
        self.view = followed(self.view)
        if self.launch.manifest.steered:
            self.ids.update(self.launch.wanted(), (row.id for row in self.view.with_ancestors if row.status.wanted))
        show(self.view)
        if self.ids.isdisjoint(self.view.survey.unreadable):
            self.last_full_look = time.monotonic()
        elif time.monotonic() < self.last_full_look + _PATIENCE:  # such a run only seems to have failed
            return True
        statuses = [row.status for row in self.view.with_ancestors if row.id in self.ids]
        return self._goes_on(statuses, was_open=was_open)

    def _goes_on(self, statuses: list[Status], *, was_open: bool) -> bool:
        if self.launch.is_stopped():
            claims = (status.record.claim for status in statuses if status.state == State.RUNNING)
            return any(claim and claim.launch == self.launch.id for claim in claims)
        if any(status.served for status in statuses):
            return True
        if any(status.wanted for status in statuses):
            return self._find_workers(statuses)
        if self.launch.manifest.steered and was_open:  # its strategy may have more to come
            store = self.view.store
            close_if_complete(store, self.launch, Steering(store, self.launch, self.view.plan).advance)
            return True
        return False

    def _find_workers(self, statuses: list[Status]) -> bool:
        """Start workers for runs that wait in vain. Return False if it is time to give up."""
        proposed, attempts = len(self.launch.wanted()), sum(status.record.attempts for status in statuses)
        if self.awaits_room:
            return time.monotonic() < self.next_try or self._top_up()
        # Runs that a limit held back are like new ones, for as long as some job has got somewhere.
        has_new_runs = proposed > self.proposed or (
            self.launch.is_short_of_workers() and attempts > max(0, self.attempts)
        )
        self.barren_starts = self.barren_starts + 1 if attempts == self.attempts else 0
        self.proposed, self.attempts = proposed, attempts
        if not has_new_runs:  # a strategy's new runs always get workers from here, in case nodes cannot submit
            if not self.executor.is_attached:  # its job may have been cancelled on purpose, so only look once more
                return self.barren_starts == 0
            if self.barren_starts >= MAX_BARREN_STARTS:
                return False
        return self._top_up()

    def _top_up(self) -> bool:
        self.awaits_room, self.next_try = False, time.monotonic() + _ROOM_EVERY
        try:
            self.executor.submit(self.launch)
        except NoRoom:
            self.awaits_room = True
        except (SweepError, OSError) as error:
            self.view = self.view.with_notes(str(error))
            return False
        return True
