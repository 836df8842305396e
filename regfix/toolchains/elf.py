"""The sections of a 64-bit little-endian ELF image, as cubins and zebins are."""

import struct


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
