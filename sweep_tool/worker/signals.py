"""The signals that a worker receives."""

import os
import select
import signal


class Signals:
    """Notes the signals that ask a worker to stop, and wakes it when one comes or a trainer ends."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.pipe, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2):
            signal.signal(number, lambda number, _: self.received.append(number))

    def sleep(self, seconds: float) -> None:
        readable, _, _ = select.select([self.pipe], [], [], seconds)
        if readable:
            os.read(self.pipe, 4096)
