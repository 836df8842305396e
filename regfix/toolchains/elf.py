"""The sections and symbols of a 64-bit little-endian ELF image, as cubins and zebins are."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping

# The standard one, and that of relocatable CUDA code.
_OBJECT_TYPES = (1, 13)
_FUNCTION_TYPE = 2


def sections(image: bytes, start: int = 0) -> dict[str, bytes]:
    (table,) = struct.unpack_from("<Q", image, start + 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", image, start + 0x3A)
    headers = [
        struct.unpack_from("<I20xQQ", image, start + table + index * entry_size)
        for index in range(count)
    ]
    names = start + headers[names_index][1]

    def name_at(offset: int) -> str:
        return image[names + offset : image.index(0, names + offset)].decode(errors="replace")

    return {name_at(name): image[start + at : start + at + size] for name, at, size in headers}


def objects(parts: Mapping[str, bytes]) -> list[str]:
    """The variables that an image with these sections defines."""
    return [name for name, kind, _, _ in _defined(parts) if kind in _OBJECT_TYPES]


def functions_beside(parts: Mapping[str, bytes]) -> dict[str, dict[int, str]]:
    """For each function, all those of its section by their offset."""
    by_section: dict[int, dict[int, str]] = defaultdict(dict)
    found = {}
    for name, kind, section, offset in _defined(parts):
        if kind == _FUNCTION_TYPE:
            found[name] = by_section[section]
            found[name][offset] = name
    return found


def _defined(parts: Mapping[str, bytes]) -> Iterator[tuple[str, int, int, int]]:
    """Each symbol's name, type, section and offset."""
    names = parts.get(".strtab", b"")
    for at, info, section, offset in struct.iter_unpack("<IBxHQ8x", parts.get(".symtab", b"")):
        if section:
            name = names[at : names.index(0, at)].decode(errors="replace")
            yield name, info & 0xF, section, offset
