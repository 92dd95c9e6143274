"""An image's size and orientation from its header. Blender's Python has no Pillow to ask."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..errors import NerfLabError
from .limits import check_image_size

Size = tuple[int, int]  # width, height

_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_APP1, _EXIF_PREFIX, _ORIENTATION_TAG, _EXIF_BYTES = 0xE1, b"Exif\0\0", 274, 1 << 16
_PNG_TAIL_BYTES = 4096
_MOST_JPEG_SEGMENTS = 100_000
_EXR_HEADER_BYTES = 1 << 20  # with the table of chunks
_EXR_MULTIPART = 0x10


def image_size(path: Path) -> Size | None:
    """None for a format other than PNG, JPEG and EXR."""
    try:
        with path.open("rb") as file:
            magic = file.read(2)
            read_size = {b"\x89P": _png_size, b"\xff\xd8": _jpeg_size, b"v/": _exr_size}.get(magic)
            if read_size is None:
                if path.suffix.lower() in (".png", ".jpg", ".jpeg", ".exr"):
                    raise ValueError("unknown signature")
                return None
            size = read_size(file)
    except (struct.error, ValueError, LookupError, OverflowError) as error:
        raise damaged_image(path) from error
    check_image_size(*size, path)
    return size


def exif_orientation(path: Path) -> int:
    """Of a JPEG or PNG. 1 if it has none, or none that makes sense."""
    try:
        with path.open("rb") as file:
            find = {b"\x89P": _png_exif, b"\xff\xd8": _jpeg_exif}.get(file.read(2))
            tiff = find(file).removeprefix(_EXIF_PREFIX) if find else b""
        order = {b"II": "<", b"MM": ">"}[tiff[:2]]
        (start,) = struct.unpack_from(f"{order}I", tiff, 4)
        for index in range(*struct.unpack_from(f"{order}H", tiff, start)):
            tag, kind = struct.unpack_from(f"{order}HH", tiff, entry := start + 2 + 12 * index)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), tiff, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except (struct.error, ValueError, LookupError):
        pass
    return 1


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def damaged_image(path: Path) -> NerfLabError:
    return NerfLabError(f"{path} is cut short, damaged or not an image. Replace or remove it.")


def same_shape(first: Size, second: Size) -> bool:
    """Whether one is the other rescaled, allowing each side to have been rounded."""
    (small_x, small_y), (large_x, large_y) = sorted([first, second])
    return abs(small_x * large_y - small_y * large_x) < max(large_x, large_y)


def _png_size(file: BinaryIO) -> Size:
    file.seek(16)
    width, height = struct.unpack(">II", file.read(8))
    file.seek(max(0, file.seek(0, os.SEEK_END) - _PNG_TAIL_BYTES))
    if b"IEND" not in file.read():
        raise ValueError("no closing chunk")
    return width, height


def _png_exif(file: BinaryIO) -> bytes:
    file.seek(8)
    while True:
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind in (b"eXIf", b"IDAT"):
            return file.read(min(length, _EXIF_BYTES)) if kind == b"eXIf" else b""
        file.seek(length + 4, os.SEEK_CUR)


def _jpeg_markers(file: BinaryIO) -> Iterator[int]:
    """Up to the frame header. With each, the file is at the start of that segment's data."""
    for _ in range(_MOST_JPEG_SEGMENTS):
        lead, marker, length = struct.unpack(">BBH", file.read(4))
        if lead != 0xFF or marker == 0xFF:  # padding between segments
            file.seek(-3, os.SEEK_CUR)
            continue
        end = file.tell() + length - 2
        yield marker
        if marker in _JPEG_FRAME_MARKERS:
            return
        file.seek(end)


def _jpeg_size(file: BinaryIO) -> Size:
    for marker in _jpeg_markers(file):
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack(">xHH", file.read(5))
            return width, height
    raise ValueError("no frame header")


def _jpeg_exif(file: BinaryIO) -> bytes:
    for marker in _jpeg_markers(file):
        if marker == _JPEG_APP1 and file.read(len(_EXIF_PREFIX)) == _EXIF_PREFIX:
            return file.read(_EXIF_BYTES)
    return b""


def _exr_size(file: BinaryIO) -> Size:
    """Also finds a file cut short, which OpenEXR would report in many lines of its own."""
    file.seek(0)
    head = file.read(_EXR_HEADER_BYTES)
    multipart = bool(struct.unpack_from("<5xB", head)[0] & _EXR_MULTIPART)
    attributes, position = _exr_attributes(head, 8)
    while multipart and head[position]:
        position = _exr_attributes(head, position)[1]
    left, top, right, bottom = struct.unpack_from("<4i", head, attributes[b"dataWindow"])
    # A chunk starts with its part, its row or tile, and then its length.
    fields = multipart + (4 if b"tiles" in attributes else 1)
    file.seek(_last_exr_chunk(head, position + multipart) + 4 * fields)
    (length,) = struct.unpack("<i", file.read(4))
    if not 0 < length <= os.fstat(file.fileno()).st_size - file.tell():
        raise ValueError("the last chunk is incomplete")
    return right - left + 1, bottom - top + 1


def _exr_attributes(head: bytes, position: int) -> tuple[dict[bytes, int], int]:
    """Where each value of one header starts, and where the header ends."""
    attributes = {}
    while head[position]:
        name_end = head.index(0, position)
        value = head.index(0, name_end + 1) + 5  # after the name of its type, and its length
        attributes[head[position:name_end]] = value
        position = value + struct.unpack_from("<I", head, value - 4)[0]
    return attributes, position + 1


def _last_exr_chunk(head: bytes, position: int) -> int:
    """The table of offsets ends where the first chunk starts."""
    first, last = len(head) - 7, 0
    while position < first:
        (offset,) = struct.unpack_from("<Q", head, position)
        if offset <= position:
            raise ValueError("a chunk was never written")
        first, last, position = min(first, offset), max(last, offset), position + 8
    return last
