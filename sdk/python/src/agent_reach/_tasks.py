"""The async client's methods for boards of tasks. `board` is a name, or the id of any run that has tasks."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _proto as pb
from ._client_base import ClientBase
from ._keys import new_key
from ._messages.reader import as_list
from ._messages.to_python import to_model
from ._timing import check_duration_ms, poll_waits_ms
from .models import AddedTasks, Run, Task

_DEFAULT_BOARD = "main"


class TaskMethods(ClientBase):
    async def add_tasks(
        self, tasks: Iterable[Mapping[str, Any]], board: str = _DEFAULT_BOARD, *, idempotency_key: str | None = None
    ) -> AddedTasks:
        """Adds all of the tasks, or none. A board is made at its first use.

        Each task has an `id`, and may have `title`, `description`, `role` and `depends_on`.
        """
        response = await self._rpc(
            pb.ADD_TASKS, tasks=as_list(tasks, "tasks"), board=board, idempotency_key=idempotency_key or new_key()
        )
        return to_model(AddedTasks, response)

    async def list_tasks(self, board: str = _DEFAULT_BOARD) -> list[Task]:
        """A board's tasks, in the order in which they were added. Those of a closed board are under its run's id."""
        first_page = await self._rpc(pb.LIST_TASKS, board=board)
        # The name would lead to another board if this one were closed between two pages.
        pages = await self._with_later_pages(pb.LIST_TASKS, {"board": first_page.run_id}, first_page)
        return [to_model(Task, task) for page in pages for task in page.tasks]

    async def claim_task(
        self,
        id: str | None = None,
        wait_ms: int | None = 0,
        board: str = _DEFAULT_BOARD,
        *,
        idempotency_key: str | None = None,
    ) -> Task | None:
        """Takes the task `id`, or else the first ready one that is for this member's role or for any.

        It waits up to `wait_ms` for one, or for ever with `None`, and gives `None` if none became ready.
        """
        if wait_ms is not None:
            check_duration_ms(wait_ms, "`wait_ms`")
        # The polls can share a key, since the hub keeps only an answer that has a task.
        key = idempotency_key or new_key()
        for poll_ms in poll_waits_ms(wait_ms):
            response = await self._rpc(pb.CLAIM_TASK, id=id, wait_ms=poll_ms, board=board, idempotency_key=key)
            if response.HasField("task"):
                return to_model(Task, response.task)
        return None

    async def finish_task(
        self,
        id: str,
        outcome: Literal["done", "failed", "released"] = "done",
        result: Any = None,
        board: str = _DEFAULT_BOARD,
        *,
        idempotency_key: str | None = None,
    ) -> Task:
        """Ends this member's claim. `result` is what the task gave, or else why it failed or is given back."""
        key = idempotency_key or new_key()
        response = await self._rpc(
            pb.FINISH_TASK, id=id, outcome=outcome, result=result, board=board, idempotency_key=key
        )
        return to_model(Task, response)

    async def release_task(self, id: str, board: str = _DEFAULT_BOARD, *, idempotency_key: str | None = None) -> Task:
        """Makes a claimed task ready again, or a failed one with its descendants. Only an operator may."""
        response = await self._rpc(pb.RELEASE_TASK, id=id, board=board, idempotency_key=idempotency_key or new_key())
        return to_model(Task, response)

    async def close_board(self, board: str = _DEFAULT_BOARD, *, idempotency_key: str | None = None) -> Run:
        """Lets a board's run end once its tasks have. The name's next use makes a new board."""
        response = await self._rpc(pb.CLOSE_BOARD, board=board, idempotency_key=idempotency_key or new_key())
        return Run(response, nodes=())
