"""Makes the reads and writes of a session of the OpenAI Agents SDK steps."""

from agents import Session, SessionABC, TResponseInputItem

from ..context import Context


class SessionWithSteps(SessionABC):
    """A replay sees the history as it first was, and adds nothing to it twice."""

    def __init__(self, ctx: Context, session: Session) -> None:
        self._ctx = ctx
        self._session = session
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        items: list[TResponseInputItem] = await self._ctx.step("session read", lambda: self._session.get_items(limit))
        return items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await self._ctx.step("session add", lambda: self._session.add_items(items))

    async def pop_item(self) -> TResponseInputItem | None:
        item: TResponseInputItem | None = await self._ctx.step("session pop", self._session.pop_item)
        return item

    async def clear_session(self) -> None:
        await self._ctx.step("session clear", self._session.clear_session)
