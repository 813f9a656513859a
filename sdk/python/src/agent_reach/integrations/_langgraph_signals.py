"""Carries the hub's signals, `RetryAfter` and `BUDGET_EXCEEDED`, past LangChain's and LangGraph's error handling."""

import contextlib
from collections.abc import Iterator

from langgraph.errors import GraphBubbleUp

from .._attempt_result import find_unrecorded_error


class LeavingNode(BaseException):
    """Takes a signal from a tool or a model to its node's step. Middleware and fallbacks catch only `Exception`."""

    def __init__(self, signal: Exception) -> None:
        self.signal = signal


class LeavingGraph(GraphBubbleUp):
    """Takes a signal from a node's step to the handler. Retry policies and error handlers let only this class pass."""

    def __init__(self, signal: Exception) -> None:
        self.signal = signal


def leave_node_if_signal(error: BaseException) -> None:
    signal = find_unrecorded_error(error)
    if signal is not None:
        raise LeavingNode(signal)


@contextlib.contextmanager
def wrapping_signals() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        signal = find_unrecorded_error(error)
        if signal is None:
            raise
        raise LeavingGraph(signal) from None


@contextlib.contextmanager
def unwrapping_signals() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        signal = _carried_signal(error)
        if signal is None:
            raise
        raise signal from signal.__cause__


def _carried_signal(error: BaseException) -> Exception | None:
    if isinstance(error, LeavingNode | LeavingGraph):
        return error.signal
    # A node may make its model calls in a task group. Python 3.10 has no name for the class of a group.
    members = getattr(error, "exceptions", None)
    for member in members if isinstance(members, tuple) else ():
        signal = _carried_signal(member)
        if signal is not None:
            return signal
    return None
