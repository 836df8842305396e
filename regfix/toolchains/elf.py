"""The sizes of the sections of a 64-bit little-endian ELF image, as cubins and zebins are."""

import struct


def section_sizes(image: bytes, start: int = 0) -> dict[str, int]:
    (table,) = struct.unpack_from("<Q", image, start + 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", image, start + 0x3A)
    headers = [
        struct.unpack_from("<I20xQQ", image, start + table + index * entry_size)
        for index in range(count)
    ]
    names = start + headers[names_index][1]
    return {
        image[names + name : image.index(0, names + name)].decode(errors="replace"): size
        for name, _, size in headers
    }
