"""Writes `agent_reach/_proto.py` and its type stub from `proto/`. It needs `protoc`; users of the SDK do not.

    python sdk/python/generate.py [FOLDER]

`protoc --python_out` is not used: its code refuses a protobuf runtime older than the compiler, and would clash with
stubs that a user generates from the same protos.
"""

import base64
import keyword
import re
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

HERE = Path(__file__).parent
PROTOS = HERE.parents[1] / "proto"
PRIVATE_PACKAGES = {"internal", "storage"}
OPTIONS_PROTO = "reach/v1/options.proto"
HEADER = "# Made by sdk/python/generate.py from proto/. Do not edit.\n# ruff: noqa\n# fmt: off\n"

MODULE_START = '''\
"""The hub's messages, its RPCs, and how JSON spells its enums."""
import base64
from typing import NamedTuple
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

_pool = descriptor_pool.DescriptorPool()
_pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
for _file in descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode("""
{descriptors}
""")).file:
    _pool.AddSerializedFile(_file.SerializeToString())

def _message(name):
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))

class Rpc(NamedTuple):
    path: str
    request: type
    response: type
    verb: str
    route: str
    document_field: str
    event_oneof: str
'''

STUB_START = """\
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer as _Messages
from google.protobuf.internal.containers import RepeatedScalarFieldContainer as _Scalars
from google.protobuf.message import Message as _Message
from google.protobuf.timestamp_pb2 import Timestamp

_Request = TypeVar("_Request", bound=_Message)
_Response = TypeVar("_Response", bound=_Message)

class Rpc(Generic[_Request, _Response]):
    path: str
    request: type[_Request]
    response: type[_Response]
    verb: str
    route: str
    document_field: str
    event_oneof: str

CHOICES: dict[str, dict[int, str]]
"""


SCALAR_HINTS = {Field.TYPE_STRING: "str", Field.TYPE_BOOL: "bool", Field.TYPE_DOUBLE: "float"}


@dataclass
class Output:
    """The lines of each part of the module, and the declarations of its stub."""

    classes: list[str] = field(default_factory=list)
    rpcs: list[str] = field(default_factory=list)
    enums: list[str] = field(default_factory=list)
    stubs: list[str] = field(default_factory=list)


def generate(folder: Path) -> None:
    compiled = compile_protos()
    pool = descriptor_pool.DescriptorPool()
    for file in compiled.file:
        pool.AddSerializedFile(file.SerializeToString())
    files = [file for file in compiled.file if file.package.startswith("reach.") and file.name != OPTIONS_PROTO]

    output = Output()
    for file in files:
        add_file(output, file, pool)
        remove_options_and_services(file)

    (folder / "_proto.py").write_text(module_text(output, files))
    (folder / "_proto.pyi").write_text("\n".join([HEADER + STUB_START, *output.stubs]))


def compile_protos() -> descriptor_pb2.FileDescriptorSet:
    """Compiles the public protos, with all that they import."""
    public_paths = [path for path in PROTOS.glob("reach/**/*.proto") if path.parts[-3] not in PRIVATE_PACKAGES]
    sources = sorted(path.relative_to(PROTOS).as_posix() for path in public_paths)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "descriptors")
        subprocess.run(["protoc", "--include_imports", f"--descriptor_set_out={out}", *sources], cwd=PROTOS, check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes())


def add_file(output: Output, file: descriptor_pb2.FileDescriptorProto, pool: descriptor_pool.DescriptorPool) -> None:
    for message in file.message_type:
        output.classes.append(f'{message.name} = _message("{file.package}.{message.name}")')
        output.stubs.append(class_stub(message))
    for enum in file.enum_type:
        output.enums.append(f"    {enum.name!r}: {json_names(enum, pool)!r},")
    for service in file.service:
        for method in service.method:
            add_rpc(output, f"/{file.package}.{service.name}/{method.name}", method, pool)


def json_names(enum: descriptor_pb2.EnumDescriptorProto, pool: descriptor_pool.DescriptorPool) -> dict[int, str]:
    """How JSON spells each value of an enum, by number. `PRIORITY_HIGH` is `high`, for example."""
    unspecified, *values = enum.value
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    change_case = str.upper if reach_option(pool, enum.options, "upper_case") else str.lower
    return {value.number: change_case(value.name.removeprefix(prefix)) for value in values}


def add_rpc(
    output: Output, grpc_path: str, method: descriptor_pb2.MethodDescriptorProto, pool: descriptor_pool.DescriptorPool
) -> None:
    # `GetRun` becomes `GET_RUN`.
    name = re.sub("(?<=.)(?=[A-Z])", "_", method.name).upper()
    request = short_name(method.input_type)
    response = short_name(method.output_type)
    http = reach_option(pool, method.options, "http")
    verb, route = verb_and_route(http)
    http_arguments = f"{verb!r}, {route!r}, {http.document_field!r}, {http.event_oneof!r}"
    output.rpcs.append(f"{name} = Rpc({grpc_path!r}, {request}, {response}, {http_arguments})")
    output.stubs.append(f"{name}: Rpc[{request}, {response}]\n")


def verb_and_route(http_option: Any) -> tuple[str, str]:
    """Both are empty for an RPC that only gRPC serves."""
    for verb in ("get", "post", "delete"):
        route = getattr(http_option, verb)
        if route:
            return verb.upper(), route
    return "", ""


def reach_option(pool: descriptor_pool.DescriptorPool, options: Any, name: str) -> Any:
    """Returns the value of one of Reach's own options."""
    extension: Any = pool.FindExtensionByName(f"reach.v1.{name}")
    # `options` was parsed by a class that does not know the extension, so it is parsed again by one that does.
    options_class = message_factory.GetMessageClass(extension.containing_type)
    parsed_options = options_class.FromString(options.SerializeToString())
    return parsed_options.Extensions[extension]


def class_stub(message: descriptor_pb2.DescriptorProto) -> str:
    attributes = []
    keywords = []
    for message_field in message.field:
        # A field such as `from` can be read only with `getattr`.
        if keyword.iskeyword(message_field.name):
            continue
        attribute_hint, argument_hint = field_hints(message, message_field)
        attributes.append(f"    {message_field.name}: {attribute_hint}\n")
        keywords.append(f"{message_field.name}: {argument_hint} | None = ...")
    signature = "self, *, " + ", ".join(keywords) if keywords else "self"
    return f"class {message.name}(_Message):\n{''.join(attributes)}    def __init__({signature}) -> None: ...\n"


def field_hints(message: descriptor_pb2.DescriptorProto, message_field: Field) -> tuple[str, str]:
    """Returns the hint of a field's attribute, and that of its argument to the constructor."""
    is_message = message_field.type == Field.TYPE_MESSAGE
    hint = short_name(message_field.type_name) if is_message else SCALAR_HINTS.get(message_field.type, "int")
    # The only nested types in these protos are the entries of maps.
    is_map = any(nested.name == hint for nested in message.nested_type)
    if is_map:
        return "Mapping[str, Any]", "Mapping[str, Any]"
    if message_field.label == Field.LABEL_REPEATED:
        container = "_Messages" if is_message else "_Scalars"
        return f"{container}[{hint}]", f"Iterable[{hint}]"
    if hint == "str":
        return "str", "str | bytes"
    return hint, hint


def short_name(full_name: str) -> str:
    return full_name.rpartition(".")[2]


def remove_options_and_services(file: descriptor_pb2.FileDescriptorProto) -> None:
    """The module's tables of RPCs and enums say all that these do, so the embedded descriptors go without them."""
    file.ClearField("service")
    file.ClearField("options")
    for enum in file.enum_type:
        enum.ClearField("options")
    file.dependency[:] = [name for name in file.dependency if name != OPTIONS_PROTO]


def module_text(output: Output, files: list[descriptor_pb2.FileDescriptorProto]) -> str:
    descriptors = descriptor_pb2.FileDescriptorSet(file=files).SerializeToString()
    encoded = base64.b64encode(descriptors).decode()
    start = HEADER + MODULE_START.format(descriptors=textwrap.fill(encoded, 120))
    return "\n".join([start, *output.classes, "", *output.rpcs, "", "CHOICES = {", *output.enums, "}", ""])


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "src/agent_reach"
    generate(target)
