"""What the parts of the async client share: its connection, and how they send an RPC."""

from typing import Any

from . import _proto as pb
from ._hub_connection import HubConnection
from ._messages.reader import read_message
from ._transport.base import Req, Res


class ClientBase:
    _hub: HubConnection

    async def _rpc(self, rpc: "pb.Rpc[Req, Res]", /, **fields: Any) -> Res:
        """Checks the fields, and sends the RPC's request that has them."""
        request = read_message(rpc.request, "the request", **fields)
        return await self._hub.unary(rpc, request)

    async def _all_pages(self, rpc: "pb.Rpc[Any, Res]", fields: dict[str, Any]) -> list[Res]:
        first_page = await self._rpc(rpc, **fields)
        return await self._with_later_pages(rpc, fields, first_page)

    async def _with_later_pages(self, rpc: "pb.Rpc[Any, Res]", fields: dict[str, Any], first_page: Res) -> list[Res]:
        pages: list[Any] = [first_page]
        while page_token := pages[-1].next_page_token:
            next_page = await self._rpc(rpc, **fields, page_token=page_token)
            pages.append(next_page)
        return pages
