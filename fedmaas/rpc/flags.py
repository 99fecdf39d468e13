"""A service's settings as flags and environment variables."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from fedmaas.errors import InputError
from fedmaas.settings import Settings, Values, names, parse_value

_PREAMBLE = """\
A flag outranks its variable, which outranks the TOML file that --config names.
Repeat a flag for a list, or write '["a", "b"]'. --supervised ends the service when its
standard input closes.

Settings:"""


def read_flags(model: type[Settings], arguments: Sequence[str]) -> Values:
    """Read `--name VALUE` and `--name=VALUE`. A switch needs no value, and a list repeats."""
    fields = _fields(model)
    values: Values = {}
    waiting = list(arguments)
    while waiting:
        flag, equals, text = waiting.pop(0).partition("=")
        if not flag.startswith("--"):
            raise InputError(f"{flag!r} follows no flag: write --SETTING VALUE")
        name = flag.removeprefix("--").replace("-", "_")
        field = fields.get(name)
        if not equals:
            if waiting and not waiting[0].startswith("--"):
                text = waiting.pop(0)
            elif field is None or field.annotation is bool:
                text = "true"
            else:
                raise InputError(f"{flag} has no value: write {flag} VALUE")
        value = _value(field, text) if field else text
        values[name] = values.get(name, []) + value if field and _is_list(field) else value
    return values


def read_environment(model: type[Settings], environment: Mapping[str, str]) -> Values:
    """Only known names are read, since Kubernetes adds FEDMAAS_* variables of its own."""
    return {
        name: _value(field, text)
        for name, field in _fields(model).items()
        if (text := environment.get(_variable(name)))
    }


def describe(model: type[Settings]) -> str:
    lines = [_PREAMBLE]
    for name, field in _fields(model).items():
        default = "required" if field.is_required() else f"default {_default(field)}"
        lines.append(f"  --{name.replace('_', '-')}  ({_variable(name)}, {default})")
        text = " ".join((field.description or "").split())
        lines += textwrap.wrap(text, 96, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _fields(model: type[Settings]) -> dict[str, FieldInfo]:
    def find(group: Any, name: str) -> FieldInfo:
        head, _, rest = name.partition(".")
        field: FieldInfo = group.model_fields[head]
        return find(field.annotation, rest) if rest else field

    return {name: find(model, name) for name in names(model)}


def _default(field: FieldInfo) -> str:
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    return "none" if value in (None, "", []) else json.dumps(value).strip('"')


def _variable(name: str) -> str:
    return f"FEDMAAS_{name.upper().replace('.', '_')}"


def _is_list(field: FieldInfo) -> bool:
    return get_origin(field.annotation) in (list, tuple, frozenset)


def _value(field: FieldInfo, text: str) -> Any:
    value = parse_value(text)
    return [value] if _is_list(field) and not isinstance(value, list) else value
