"""Skills that are made from functions."""

import enum
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest

from agent_reach import AgentNode, Context, HandlerFailedError, InvalidArgumentError, InvalidPayloadError, skill


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Part:
    name: str
    size: Size = Size.SMALL
    parts: "list[Part]" = field(default_factory=list)


class Address(pydantic.BaseModel):
    city: str

    @pydantic.field_validator("city")
    @classmethod
    def exists(cls, city):
        if city == "Atlantis":
            raise ValueError("no such city")
        return city


class Order(pydantic.BaseModel, strict=True):
    to: Address
    day: date
    count: int = 1


class Query(TypedDict):
    text: str


def declared(function):
    [declaration] = AgentNode("a", capabilities=[function]).capabilities
    return declaration


def test_a_declaration_comes_from_the_name_the_docstring_and_the_hints():
    @skill(delivery="idempotent", examples=["what is new"])
    def collect_news(
        topic: str,
        context: Context,
        kind: Annotated[Literal["blog", "paper"], "Where to look."] = "blog",
        limit: Annotated[int, msgspec.Meta(ge=1)] = 10,
    ) -> list[str]:
        """Collects recent news
        on a topic.

        Args:
            topic (str): What the news
                is about.
            limit: How many.
        """
        return [topic] * limit

    properties = {
        "topic": {"type": "string", "description": "What the news is about."},
        "kind": {"enum": ["blog", "paper"], "description": "Where to look.", "default": "blog"},
        "limit": {"type": "integer", "minimum": 1, "description": "How many.", "default": 10},
    }
    assert declared(collect_news) == {
        "name": "collect_news",
        "description": "Collects recent news on a topic.",
        "examples": ["what is new"],
        "delivery": "idempotent",
        "input_schema": {"type": "object", "properties": properties, "required": ["topic"]},
        "output_schema": {"type": "array", "items": {"type": "string"}},
        "fill_defaults": False,
    }
    assert collect_news("rust", None, limit=1) == ["rust"]


@pytest.mark.parametrize(
    ("kind", "fields"), [(Part, ["name", "size", "parts"]), (Order, ["to", "day", "count"]), (Query, ["text"])]
)
def test_the_fields_of_a_lone_record_are_the_payloads(kind, fields):
    def take(record: kind): ...

    assert list(declared(take)["input_schema"]["properties"]) == fields


def test_a_function_gets_and_returns_values_of_its_hinted_types(agent, client):
    def grow(part: Part) -> Part:
        return Part(part.name, Size.LARGE, [grow(inner) for inner in part.parts if inner.size is Size.SMALL])

    async def ship(order: Order) -> Order:
        return order.model_copy(update={"day": order.day.replace(year=2040), "count": order.count + 1})

    def mix(part: Part, order: Order | None, count: int, tags: set[str], context) -> tuple[str, str, set[str], int]:
        return repr(count), order.to.city, tags | {part.name}, context.attempt

    agent(grow, ship, mix)
    inner = {"name": "b", "size": "large", "parts": []}
    assert client.call("grow", {"name": "a", "parts": [{"name": "b"}]}) == {**inner, "name": "a", "parts": [inner]}
    order = {"to": {"city": "Oslo"}, "day": "2031-04-05"}
    assert client.call("ship", order) == {**order, "day": "2040-04-05", "count": 2}
    assert client.call("mix", {"part": inner, "order": order, "count": 7.0, "tags": ["b"]}) == ["7", "Oslo", ["b"], 1]
    with pytest.raises(InvalidPayloadError, match="size"):
        client.call("grow", {"name": "a", "parts": [{"name": "b", "size": "huge"}]})
    with pytest.raises(HandlerFailedError, match="no such city"):
        client.call("ship", {**order, "to": {"city": "Atlantis"}}, idempotency_key="lost")
    assert client.get_call("lost").attempts == 1


def test_a_subclass_of_a_scalar_is_returned_as_that_scalar(agent, client):
    def scalars() -> list:
        return [type("Special", (type(value),), {})(value) for value in ["text", 7, 1.5]]

    agent(scalars)
    assert client.call("scalars") == ["text", 7, 1.5]


def test_pydantics_fields_and_types_work_on_a_parameter(agent, client):
    def search(
        site: pydantic.HttpUrl,
        words: str = pydantic.Field(min_length=1, description="What to find."),
        pages: Annotated[int, pydantic.Field(le=9)] = 1,
        depth: pydantic.PositiveInt | None = None,
        limit: int = pydantic.Field(5, ge=1),
        near: list[Address] = pydantic.Field(default_factory=list),  # noqa: B008
    ):
        return site.host, words, pages, depth, limit, [address.city for address in near]

    schema = declared(search)["input_schema"]
    assert (schema["required"], schema["properties"]["words"]["description"]) == (["site", "words"], "What to find.")
    agent(search)
    least = {"site": "https://example.com/a", "words": "rust"}
    assert client.call("search", least) == ["example.com", "rust", 1, None, 5, []]
    assert client.call("search", {**least, "limit": 7.0, "near": [{"city": "Oslo"}]})[-2:] == [7, ["Oslo"]]
    for name, value in [("words", ""), ("pages", 10), ("depth", 0), ("limit", 0), ("near", [{}])]:
        with pytest.raises(InvalidPayloadError, match=name):
            client.call("search", {**least, name: value})
    with pytest.raises(HandlerFailedError, match="does not fit `near`"):
        client.call("search", {**least, "near": [{"city": "Atlantis"}]})


def test_a_method_can_be_a_skill(agent, client):
    class Till:
        total = 5

        @skill(name="add_up")
        def add(self, amount: int) -> int:
            return self.total + amount

    agent(Till().add)
    assert client.call("add_up", {"amount": 2}) == 7


def test_what_cannot_be_a_skill_is_refused_with_the_cause():
    def variadic(*texts: str): ...
    def opaque(process: subprocess.Popen): ...
    def unresolved(part: "Missing"): ...  # noqa: F821
    def fine(): ...

    cases = [
        ([variadic], r"`\*texts: str` cannot be a field"),
        ([opaque], "the hint of `process`"),
        ([unresolved], "Missing"),
        ([fine, fine], "`fine` is there already"),
        ([{"name": "a", "input_shema": {}}], r"skills\[0\].input_shema: unknown key; did you mean `input_schema`"),
        ([{"name": "a", "delivery": "once"}], "must be one of at_least_once, idempotent, at_most_once"),
    ]
    for capabilities, expected in cases:
        with pytest.raises(InvalidArgumentError, match=expected):
            AgentNode("a", capabilities=capabilities)


def test_a_declared_skill_needs_a_handler():
    node = AgentNode("a", capabilities=[{"name": "collect"}])
    node.skill("colect", print)
    with pytest.raises(InvalidArgumentError, match=r"`collect` has no handler.*colect"):
        node.run()


def test_pydantic_is_never_imported_for_its_own_sake():
    program = """
import sys, agent_reach
def add(a: int) -> int: ...
agent_reach.AgentNode("a", capabilities=[add])
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
