"""Carries a plan out on a stage, and logs what really happened."""

import contextlib
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from chaos.journal import Journal
from chaos.pace import Standstill, when_due
from chaos.plan import DRAIN_S, REST_S

EXIT_S = DRAIN_S + 15


class Striker:
    """Each action is a context manager: the fault holds inside it, and is healed after it."""

    def __init__(self, stage):
        self.stage, self.log = stage, Journal(stage.logs, "faults")
        self._destroyed, self._rested, self._interrupted = set(), {}, threading.Event()

    def carry_out(self, faults):
        """Returns when the last fault has healed. Those of different targets overlap."""
        lanes, struck = {fault.target: ThreadPoolExecutor(1) for fault in faults}, []
        try:
            try:
                for fault in when_due(faults, self.stage.logs / "clients.jsonl"):
                    struck.append(lanes[fault.target].submit(self.strike, fault))
            except Standstill as error:
                self.log("error", name="the hub", error=str(error))
            for each in struck:
                each.result()
        finally:
            self._interrupted.set()
            for lane in lanes.values():
                lane.shutdown()

    def note_exits(self, *names):
        """Logs those of the named processes that have ended by themselves."""
        for name in set(names) - self._destroyed:
            if (process := self.stage.programs.get(name)) and not process.running:
                self.log("died", name=name, how=f"exited with {process.wait()}: {process.stderr[-300:]}")

    def strike(self, fault):
        """Returns when the fault has healed."""
        if self._interrupted.wait(self._rested.get(fault.target, 0) - time.monotonic()):
            return
        self.note_exits(fault.target)
        process = self.stage.programs.get(fault.target)
        what = {"action": fault.action, "subject": fault.subject, "target": fault.target}
        what["victim"], since = process and process.pid, time.monotonic()
        self.log("strike", **what, seconds=fault.seconds)
        with getattr(self, f"_{fault.action}")(fault):
            self._interrupted.wait(fault.seconds)
        self.log("fault", **what, since=since, directions=list(fault.directions))
        self._rested[fault.target] = time.monotonic() + REST_S

    @contextlib.contextmanager
    def _kill(self, fault):
        front = self._end(fault.target)
        yield
        self.stage.programs[fault.target].start()
        if front:
            front.listen()

    @contextlib.contextmanager
    def _destroy(self, fault):
        self._destroyed.add(fault.target)
        self._end(fault.target)
        yield

    def _end(self, name):
        self.stage.programs[name].kill()
        if front := self.stage.links.get(f"to {name}"):
            front.refuse()
        return front

    def _term(self, fault):
        process = self.stage.programs[fault.target]
        process.signal(signal.SIGTERM)
        try:
            # One that has only just started has no handler for the signal yet.
            if (code := process.wait(EXIT_S)) not in {0, -signal.SIGTERM}:
                self.log("died", name=fault.target, how=f"exited with {code} on SIGTERM: {process.stderr[-300:]}")
        except subprocess.TimeoutExpired:
            self.log("died", name=fault.target, how=f"had to be killed {EXIT_S} s after SIGTERM")
        return self._kill(fault)

    @contextlib.contextmanager
    def _pause(self, fault):
        self.stage.paused.add(fault.target)
        process = self.stage.programs[fault.target]
        # One that has ended by itself is already logged as a breach.
        if process.running:
            process.freeze()
        yield
        process.thaw()
        self.stage.paused.remove(fault.target)

    @contextlib.contextmanager
    def _cut(self, fault):
        self.stage.links[fault.target].cut()
        yield

    @contextlib.contextmanager
    def _stall(self, fault):
        link = self.stage.links[fault.target]
        link.stall(fault.directions)
        yield
        if fault.then_cut:
            link.cut()
        link.stall(())

    _isolate = _stall

    @contextlib.contextmanager
    def _crash(self, fault, mode="immediate"):
        self.stage.postgres.stop(mode)
        yield
        self.stage.postgres.start()

    def _restart(self, fault):
        return self._crash(fault, "fast")

    @contextlib.contextmanager
    def _flush(self, fault):
        command = ["redis-cli", "-e", "-u", self.stage.env["REDIS_URL"], "FLUSHALL"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        yield
