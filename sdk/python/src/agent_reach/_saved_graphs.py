"""The async client's methods for the graphs that the hub keeps."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _json
from . import _proto as pb
from ._amounts import Amounts, budget_field
from ._client_base import ClientBase
from ._keys import new_key
from ._messages.reader import read_message
from ._messages.to_python import to_model
from ._yaml import read_text
from .errors import InvalidArgumentError
from .models import Run, SavedGraph


class SavedGraphMethods(ClientBase):
    async def save_graph(self, graph: Mapping[str, Any] | str | os.PathLike[str]) -> SavedGraph:
        """Saves a dict, or the YAML or JSON file at a path, under its `graph_name`. Only an operator may.

        Changed content is a new version. The graph is then a skill of that name, and runs on its `schedule`.
        """
        request = pb.SaveGraphRequest(document=_document_of(graph))
        response = await self._hub.unary(pb.SAVE_GRAPH, request)
        return to_model(SavedGraph, response)

    async def list_graphs(self) -> list[SavedGraph]:
        """The team's saved graphs by name, without their documents and versions."""
        pages = await self._all_pages(pb.LIST_GRAPHS, {})
        return [to_model(SavedGraph, graph) for page in pages for graph in page.graphs]

    async def get_graph(self, name: str, *, version: int | None = None) -> SavedGraph:
        """A saved graph with its `versions`, and the `document` of the latest one or of `version`."""
        response = await self._rpc(pb.GET_GRAPH, graph_name=name, version=version)
        return to_model(SavedGraph, response)

    async def pause_graph(self, name: str) -> SavedGraph:
        """Stops a graph's schedule. It can still be started and called. Only an operator may."""
        response = await self._rpc(pb.PAUSE_GRAPH, graph_name=name)
        return to_model(SavedGraph, response)

    async def resume_graph(self, name: str) -> SavedGraph:
        """Lets a paused schedule go on from now. Only an operator may."""
        response = await self._rpc(pb.RESUME_GRAPH, graph_name=name)
        return to_model(SavedGraph, response)

    async def remove_graph(self, name: str) -> SavedGraph:
        """Forgets a graph and its versions. Its runs go on. Only an operator may.

        It raises `NotFoundError` if the graph is gone, also when an outage has lost the answer to this removal.
        """
        response = await self._rpc(pb.REMOVE_GRAPH, graph_name=name)
        return to_model(SavedGraph, response)

    async def start_graph(
        self,
        name: str,
        input: Any = None,
        *,
        idempotency_key: str | None = None,
        labels: Mapping[str, str] | None = None,
        budget: Amounts | None = None,
    ) -> Run:
        """Starts a run of a saved graph's latest version, and returns at once.

        `input` and `budget` replace the graph's own, and `labels` are added to its own.
        """
        request = read_message(
            pb.StartGraphRequest,
            "the request",
            graph_name=name,
            input=input,
            idempotency_key=idempotency_key or new_key(),
            labels=labels,
        )
        request.MergeFrom(pb.StartGraphRequest(budget=budget_field(budget)))
        response = await self._hub.unary(pb.START_GRAPH, request)
        return Run(response, nodes=())


def _document_of(graph: object) -> str | bytes:
    """A graph is sent as text, unchecked, so that the hub alone judges it and can list every fault."""
    if isinstance(graph, Mapping):
        return _json.dump(dict(graph), "the graph")
    if isinstance(graph, str | os.PathLike):
        return read_text(Path(graph))
    raise InvalidArgumentError(f"a graph must be a mapping, or the path of a file, not {graph!r:.40}")
