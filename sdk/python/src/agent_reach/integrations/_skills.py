"""Describes the team's skills as a model's tools, and calls them."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from .._short_schema import as_json_schema
from ..client import Orchestrator
from ..context import Context
from ..errors import PermanentError, ReachError

# The providers of models allow no more in a tool's name.
_MAX_TOOL_NAME_CHARS = 64
_NOT_IN_TOOL_NAME = re.compile("[^a-zA-Z0-9_-]")
# After any other error the skill may still have acted, or the fault is nothing that a model could mend.
_CODES_FOR_THE_MODEL = frozenset({"INVALID_PAYLOAD", "REJECTED", "HANDLER_FAILED"})


class TeamSkill(msgspec.Struct, frozen=True):
    name: str
    description: str
    input_schema: dict[str, Any]

    @property
    def tool_name(self) -> str:
        return _NOT_IN_TOOL_NAME.sub("_", self.name)[:_MAX_TOOL_NAME_CHARS]

    async def call(self, ctx: Context, arguments: Any) -> Any:
        """Makes the nested call. An error that the model can act on becomes the tool's result."""
        try:
            return await ctx.call(self.name, arguments)
        except ReachError as error:
            if error.code not in _CODES_FOR_THE_MODEL:
                raise
            return {"error": {"code": error.code, "message": error.message}}


async def find_skills(ctx: Context, client: Orchestrator, names: Sequence[str]) -> list[TeamSkill]:
    """The named skills, or all but the handler's own. It is a step, so a replay has the tools that the model saw."""
    skills = await ctx.step("skills", lambda: _read_skills(client, names, ctx.skill), returns=list[TeamSkill])
    skill_by_tool: dict[str, str] = {}
    for skill in skills:
        first = skill_by_tool.setdefault(skill.tool_name, skill.name)
        if first != skill.name:
            raise PermanentError(f"the skills `{first}` and `{skill.name}` would both be the tool `{skill.tool_name}`")
    return skills


async def _read_skills(client: Orchestrator, names: Sequence[str], own_skill: str) -> list[TeamSkill]:
    teammates = await client.list_teammates()
    cards = {skill["name"]: skill for teammate in teammates for skill in teammate.skills}
    missing = [name for name in names if name not in cards]
    if missing:
        raise LookupError(f"no agent of the team has the skill `{missing[0]}`")
    wanted = dict.fromkeys(names) or sorted(cards.keys() - {own_skill})
    return [_describe(cards[name]) for name in wanted]


def _describe(card: dict[str, Any]) -> TeamSkill:
    # A card may have the short form of a schema, or none. A provider wants JSON Schema of an object.
    schema = {"type": "object", "properties": {}} | (as_json_schema(card.get("input_schema")) or {})
    return TeamSkill(card["name"], card.get("description", ""), schema)
