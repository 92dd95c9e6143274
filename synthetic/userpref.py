"""Reads one add-on's settings out of Blender's userpref.blend, as plain data.

Blender has no call for this: loading the file enables the user's add-ons and runs their startup
scripts. A .blend describes its own structs, so one reader serves every version.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..backend.core.errors import NerfLabError

# By the file's first bytes: the header's size, and the layout and fields of a block's header.
_FORMATS = {
    b"BLENDER-v": (12, "<4siQii", ("code", "size", "address", "struct", "count")),
    b"BLENDER17-01v": (17, "<4siQqq", ("code", "struct", "address", "size", "count")),
}
_POINTER_BYTES = 8
_STRING, _INT, _GROUP, _GROUP_ARRAY, _BOOLEAN = 0, 1, 6, 9, 10  # values of IDProperty.type


def read_addon_preferences(path: Path, module: str) -> dict[str, Any]:
    """Only what the user has changed is stored. Enums are numbers; floats are left out."""
    try:
        file = _BlendFile(path.read_bytes())
        for addon in file.all_of("bAddon"):
            if _text(addon["module"]) == module and any(addon["prop"]):
                return dict(_value(file, file.follow(addon["prop"], "IDProperty")[0]))
    except (OSError, LookupError, ValueError, RecursionError, struct.error) as error:
        raise NerfLabError(f"Cannot read Blender's preferences in {path}.") from error
    return {}


class _BlendFile:
    """Uncompressed and from a 64-bit machine, as preferences are. A struct is bytes by field."""

    def __init__(self, content: bytes) -> None:
        blocks = list(_blocks(content))
        catalogue = {head["code"]: body for head, body in blocks}[b"DNA1"]
        self._structs = _structs(catalogue)
        self._blocks = [(head, body) for head, body in blocks if head["code"] == b"DATA"]
        self._by_address = {head["address"]: body for head, body in self._blocks}

    def all_of(self, kind: str) -> Iterator[dict[str, bytes]]:
        number = list(self._structs).index(kind)
        return (self.split(body, kind) for head, body in self._blocks if head["struct"] == number)

    def bytes_at(self, pointer: bytes) -> bytes:
        return self._by_address.get(_number(pointer), b"")  # an empty array has no block

    def follow(self, pointer: bytes, kind: str) -> list[dict[str, bytes]]:
        body, size = self.bytes_at(pointer), sum(self._structs[kind].values())
        return [self.split(body[at : at + size], kind) for at in range(0, len(body), size)]

    def split(self, body: bytes, kind: str) -> dict[str, bytes]:
        fields, at = {}, 0
        for name, size in self._structs[kind].items():
            fields[name], at = body[at : at + size], at + size
        return fields


def _value(file: _BlendFile, item: dict[str, bytes]) -> Any:
    kind, data = _number(item["type"]), file.split(item["data"], "IDPropertyData")
    if kind in (_INT, _BOOLEAN):
        return _number(data["val"])
    if kind == _STRING:
        return _text(file.bytes_at(data["pointer"]))
    if kind == _GROUP_ARRAY:
        groups = file.follow(data["pointer"], "IDProperty")[: _number(item["len"])]
        return [_value(file, group) for group in groups]
    if kind != _GROUP:
        return None
    members, link, seen = {}, data["group"][:_POINTER_BYTES], set()
    while any(link) and link not in seen:
        seen.add(link)
        member = file.follow(link, "IDProperty")[0]
        if (value := _value(file, member)) is not None:
            members[_text(member["name"])] = value
        link = member["next"]
    return members


def _blocks(content: bytes) -> Iterator[tuple[dict[str, Any], bytes]]:
    at, layout, names = [
        form for start, form in _FORMATS.items() if content.startswith(start)
    ].pop()
    while content[at : at + 4] != b"ENDB":
        head = dict(zip(names, struct.unpack_from(layout, content, at), strict=True))
        start = at + struct.calcsize(layout)
        at = start + max(head["size"], 0)
        yield head, content[start:at]


def _structs(catalogue: bytes) -> dict[str, dict[str, int]]:
    """Each struct's fields and their sizes, in order. Blender's structs have no hidden padding."""
    names, at = _strings(catalogue, len(b"SDNA"))
    types, at = _strings(catalogue, at)
    sizes = struct.unpack_from(f"<{len(types)}H", catalogue, at + len(b"TLEN"))
    at = _aligned(at + len(b"TLEN") + 2 * len(types)) + len(b"STRC")
    structs, count, at = {}, _number(catalogue[at : at + 4]), at + 4
    for _ in range(count):
        kind, length = struct.unpack_from("<HH", catalogue, at)
        fields = {}
        for of_type, named in struct.iter_unpack("<HH", catalogue[at + 4 : at + 4 + 4 * length]):
            declared = names[named]  # as in C, such as *next or name[64]
            items = math.prod(map(int, re.findall(r"\[(\d+)\]", declared)))
            size = _POINTER_BYTES if "*" in declared else sizes[of_type]
            fields[re.findall(r"\w+", declared)[0]] = items * size
        structs[types[kind]], at = fields, at + 4 + 4 * length
    return structs


def _strings(catalogue: bytes, at: int) -> tuple[list[str], int]:
    """Those after a tag and a count, and where the next tag is."""
    *strings, rest = catalogue[at + 8 :].split(b"\0", _number(catalogue[at + 4 : at + 8]))
    return [each.decode() for each in strings], _aligned(len(catalogue) - len(rest))


def _aligned(at: int) -> int:
    return at + -at % 4


def _number(field: bytes) -> int:
    return int.from_bytes(field, "little")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
