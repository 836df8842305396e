"""The sections and variables of a 64-bit little-endian ELF image, as cubins and zebins are."""

import struct
from collections.abc import Mapping

# The standard one, and that of relocatable CUDA code.
_OBJECT_TYPES = (1, 13)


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
    names = parts.get(".strtab", b"")
    return [
        names[name : names.index(0, name)].decode(errors="replace")
        for name, info, section in struct.iter_unpack("<IBxH16x", parts.get(".symtab", b""))
        if info & 0xF in _OBJECT_TYPES and section
    ]
