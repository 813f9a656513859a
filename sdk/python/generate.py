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
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

HERE = Path(__file__).parent
PROTOS = HERE.parents[1] / "proto"
OPTIONS = "reach/v1/options.proto"
HEADER = "# Made by sdk/python/generate.py from proto/. Do not edit.\n# ruff: noqa\n# fmt: off\n"

MODULE = '''\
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
'''

STUB = """\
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

CHOICES: dict[str, dict[int, str]]
"""


def compile_protos() -> descriptor_pb2.FileDescriptorSet:
    sources = sorted(
        path.relative_to(PROTOS).as_posix()
        for path in PROTOS.glob("reach/**/*.proto")
        if "internal" not in path.parts[-3:]
    )
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "descriptors")
        subprocess.run(["protoc", "--include_imports", f"--descriptor_set_out={out}", *sources], cwd=PROTOS, check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes())


def option(pool: descriptor_pool.DescriptorPool, options: Any, name: str) -> Any:
    """The value of one of Reach's own options."""
    extension: Any = pool.FindExtensionByName(f"reach.v1.{name}")
    return (
        message_factory.GetMessageClass(extension.containing_type)
        .FromString(options.SerializeToString())
        .Extensions[extension]
    )


def short(full_name: str) -> str:
    return full_name.rpartition(".")[2]


def class_stub(message: descriptor_pb2.DescriptorProto) -> str:
    scalars = {Field.TYPE_STRING: "str", Field.TYPE_BOOL: "bool", Field.TYPE_DOUBLE: "float"}
    attributes, arguments = [], ["self"]
    for field in message.field:
        if keyword.iskeyword(field.name):
            continue
        is_message = field.type == Field.TYPE_MESSAGE
        held = given = short(field.type_name) if is_message else scalars.get(field.type, "int")
        if any(entry.name == held for entry in message.nested_type):
            held = given = "Mapping[str, Any]"
        elif field.label == Field.LABEL_REPEATED:
            held, given = f"{'_Messages' if is_message else '_Scalars'}[{held}]", f"Iterable[{held}]"
        elif held == "str":
            given = "str | bytes"
        attributes.append(f"    {field.name}: {held}\n")
        arguments.append(f"{field.name}: {given} | None = ...")
    signature = ", ".join(arguments).replace("self, ", "self, *, ", 1)
    return f"class {message.name}(_Message):\n{''.join(attributes)}    def __init__({signature}) -> None: ...\n"


def generate(folder: Path) -> None:
    compiled = compile_protos()
    pool = descriptor_pool.DescriptorPool()
    for file in compiled.file:
        pool.AddSerializedFile(file.SerializeToString())
    files = [file for file in compiled.file if file.package.startswith("reach.") and file.name != OPTIONS]

    classes, rpcs, choices, stubs = [], [], [], []
    for file in files:
        for message in file.message_type:
            classes.append(f'{message.name} = _message("{file.package}.{message.name}")')
            stubs.append(class_stub(message))
        for enum in file.enum_type:
            case = str.upper if option(pool, enum.options, "upper_case") else str.lower
            prefix = enum.value[0].name.removesuffix("UNSPECIFIED")
            spelled = {value.number: case(value.name.removeprefix(prefix)) for value in enum.value[1:]}
            choices.append(f"    {enum.name!r}: {spelled!r},")
            enum.ClearField("options")
        for service in file.service:
            for method in service.method:
                name = re.sub("(?<=.)(?=[A-Z])", "_", method.name).upper()
                http = option(pool, method.options, "http")
                verb = next((verb for verb in ("get", "post", "delete") if getattr(http, verb)), "")
                route = (verb.upper(), getattr(http, verb, ""), http.document_field)
                request, response = short(method.input_type), short(method.output_type)
                path = f"/{file.package}.{service.name}/{method.name}"
                rpcs.append(f"{name} = Rpc({path!r}, {request}, {response}, {', '.join(map(repr, route))})")
                stubs.append(f"{name}: Rpc[{request}, {response}]\n")
        # The tables above say all that the options and the services do.
        file.ClearField("service")
        file.ClearField("options")
        file.dependency[:] = [name for name in file.dependency if name != OPTIONS]

    descriptors = base64.b64encode(descriptor_pb2.FileDescriptorSet(file=files).SerializeToString()).decode()
    module = MODULE.format(descriptors=textwrap.fill(descriptors, 120))
    lines = [HEADER + module, *classes, "", *rpcs, "", "CHOICES = {", *choices, "}", ""]
    (folder / "_proto.py").write_text("\n".join(lines))
    (folder / "_proto.pyi").write_text("\n".join([HEADER + STUB, *stubs]))


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if sys.argv[1:] else HERE / "src/agent_reach")
