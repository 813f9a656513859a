"""Runs users' handlers and hooks: async ones on the user's event loop, and plain ones on a pool of threads."""

import abc
import asyncio
import concurrent.futures
import contextlib
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ._journal.settling import HandlerLoop
from ._running_handler import RunningHandler, current_handler

_IDLE_THREAD_TIMEOUT_S = 60


class Job(abc.ABC):
    """One run of a user's function."""

    def __init__(self, function: Callable[..., Any], running_handler: RunningHandler | None) -> None:
        self.is_async = inspect.iscoroutinefunction(function)
        self.running_handler = running_handler
        """This is `None` for a hook, which is part of no call."""
        self.task: asyncio.Task[None] | None = None
        """This is set once the job runs on the user's loop."""
        self.thread_id: int | None = None
        """This is set once the job runs on a thread of the pool."""

    @abc.abstractmethod
    def call(self) -> Any:
        """Calls the function. If it returns an awaitable, the runner awaits that on the user's loop."""

    @abc.abstractmethod
    def on_done(self, value: Any, error: BaseException | None) -> None:
        """Gets what the function returned or raised, on the thread that ran it."""


class HookResult(NamedTuple):
    """What a hook returned, or else what it raised."""

    value: Any
    error: BaseException | None


class _HookJob(Job):
    def __init__(self, hook: Callable[..., Any], args: tuple[Any, ...]) -> None:
        super().__init__(hook, running_handler=None)
        self._hook = hook
        self._args = args
        self.result: concurrent.futures.Future[HookResult] = concurrent.futures.Future()
        # A running future cannot be cancelled. So `on_done` can set its result even if nobody waits any longer.
        self.result.set_running_or_notify_cancel()

    def call(self) -> Any:
        return self._hook(*self._args)

    def on_done(self, value: Any, error: BaseException | None) -> None:
        self.result.set_result(HookResult(value, error))


class UserCodeRunner:
    """Runs jobs away from the SDK's loop.

    It has a thread pool of its own, because `ThreadPoolExecutor` does not fit. That one waits for its threads at exit,
    so a handler that never returns would keep the process alive. It also has a limit, which handlers that wait on
    nested calls would use up.
    """

    def __init__(self, user_loop: asyncio.AbstractEventLoop) -> None:
        self._user_loop = HandlerLoop(user_loop)
        # An event loop holds only weak references to its tasks.
        self._tasks: set[asyncio.Task[None]] = set()
        self._thread_jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._idle_threads = threading.Semaphore(0)

    def set_user_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        """Async functions run on this loop from now on."""
        if loop is not self._user_loop.loop:
            self._user_loop = HandlerLoop(loop)

    def handler_loop(self, loop: asyncio.AbstractEventLoop) -> HandlerLoop:
        """A handler may also await its entries on a loop of its own making."""
        user_loop = self._user_loop
        return user_loop if loop is user_loop.loop else HandlerLoop(loop)

    def start(self, job: Job) -> None:
        if job.is_async:
            self._start_on_user_loop(job, job.call)
            return
        self._thread_jobs.put(job)
        reserved_idle_thread = self._idle_threads.acquire(blocking=False)
        if not reserved_idle_thread:
            threading.Thread(target=self._serve_thread_jobs, name="reach-handler", daemon=True).start()

    def interrupt(self, job: Job) -> None:
        """Raises `asyncio.CancelledError` in an async function. Nothing can interrupt a plain one."""
        if job.task is not None:
            self.call_on_loop_of(job, job.task.cancel)

    def call_on_loop_of(self, job: Job, callback: Callable[..., object], *args: Any) -> None:
        """The job must have a task. Nothing is called if its loop is closed."""
        assert job.task is not None
        with contextlib.suppress(RuntimeError):
            job.task.get_loop().call_soon_threadsafe(callback, *args)

    async def run_hook(self, hook: Callable[..., Any], *args: Any) -> HookResult:
        """Runs a hook, and waits for it. If the wait is cancelled, the hook still runs to its end."""
        job = _HookJob(hook, args)
        self.start(job)
        return await asyncio.wrap_future(job.result)

    def _serve_thread_jobs(self) -> None:
        while True:
            try:
                # The job is not kept in a variable, or an idle thread would keep its payload in memory.
                self._run_on_this_thread(self._thread_jobs.get(timeout=_IDLE_THREAD_TIMEOUT_S))
            except queue.Empty:
                # If this fails, `start` has just counted on this thread for a job, so the thread must stay.
                if self._idle_threads.acquire(blocking=False):
                    return
            else:
                self._idle_threads.release()

    def _run_on_this_thread(self, job: Job) -> None:
        current_handler.set(job.running_handler)
        job.thread_id = threading.get_ident()
        try:
            value = job.call()
        except BaseException as error:
            job.on_done(None, error)
            return
        # A lambda or a decorator can hide that a function is async.
        if inspect.isawaitable(value):
            self._start_on_user_loop(job, lambda: value)
        else:
            job.on_done(value, None)

    def _start_on_user_loop(self, job: Job, get_awaitable: Callable[[], Awaitable[Any]]) -> None:
        if self._user_loop.loop.is_closed():
            error = RuntimeError("the agent's event loop is closed; keep it running with `await node.serve()`")
            job.on_done(None, error)
            return
        self._user_loop.callbacks.post(self._create_task, job, get_awaitable)

    def _create_task(self, job: Job, get_awaitable: Callable[[], Awaitable[Any]]) -> None:
        job.task = asyncio.create_task(_run_in_task(job, get_awaitable))
        self._tasks.add(job.task)
        job.task.add_done_callback(self._tasks.discard)


async def _run_in_task(job: Job, get_awaitable: Callable[[], Awaitable[Any]]) -> None:
    # The task has copied the context variables of whoever woke the loop, which may be another handler.
    current_handler.set(job.running_handler)
    try:
        value = await get_awaitable()
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        job.on_done(None, error)
    else:
        job.on_done(value, None)
