"""The `@skill` decorator, and its options. `_typed_skill` makes the skill when the function is added to an agent."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from typing_extensions import NotRequired, TypedDict, Unpack

from .context import Context

F = TypeVar("F", bound=Callable[..., Any])
Handler = Callable[[Any, Context], Any]


class Concurrency(TypedDict):
    """How many calls may be under way at once, on all agents. With `by`, each value of that field has its own limit."""

    limit: int
    by: NotRequired[str]


class Rate(TypedDict):
    """How many attempts may start within `per_ms`, which defaults to 1,000. Skills with the same `name` share it."""

    limit: int
    per_ms: NotRequired[int]
    by: NotRequired[str]
    name: NotRequired[str]


class SkillOptions(TypedDict, total=False):
    """The keys of a skill's declaration. Each replaces what would be made from the function."""

    name: str
    description: str
    examples: Sequence[str]
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any]
    delivery: Literal["at_least_once", "idempotent", "at_most_once"]
    requires_approval: str
    timeout_ms: int
    max_duration_ms: int
    fill_defaults: bool
    suspend_after_ms: int
    concurrency: Concurrency
    rate: Rate


@overload
def skill(function: F, /, **options: Unpack[SkillOptions]) -> F: ...
@overload
def skill(**options: Unpack[SkillOptions]) -> Callable[[F], F]: ...
def skill(function: Any = None, /, **options: Any) -> Any:
    """Marks a function or a method as a skill, to be listed in a node's `capabilities`. It stays callable as it was.

    Each parameter is a field of the payload, but for one named `context` or hinted as `Context`. A lone parameter
    that is a dataclass, a Pydantic model or a `TypedDict`, or that is named `payload`, takes the whole payload.
    """
    if function is None:
        return functools.partial(skill, **options)
    function.reach_skill = options
    return function
