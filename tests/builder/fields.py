"""A run of binary fields whose byte order is chosen only when it is written."""

import os
import struct


def padded(data, step):
    return data + bytes(-len(data) % step)


class Fields:
    """Each method appends and returns self. Negative numbers wrap around."""

    def __init__(self):
        self._layout = ""
        self._values = {"<": [], ">": []}

    def _add(self, layout, values, big_endian_values=None):
        self._layout += layout
        self._values["<"] += values
        self._values[">"] += big_endian_values or values
        return self

    def _integers(self, code, bits, values):
        return self._add(code * len(values), [value % (1 << bits) for value in values])

    def u8(self, *values):
        return self._integers("B", 8, values)

    def u16(self, *values):
        return self._integers("H", 16, values)

    def u32(self, *values):
        return self._integers("I", 32, values)

    def u64(self, *values):
        return self._integers("Q", 64, values)

    def bit_fields(self, *parts):
        """A u64 of C bit-fields, each (position, width, value). Big-endian fills from the top."""
        little = sum(value << position for position, _, value in parts)
        big = sum(value << (64 - position - width) for position, width, value in parts)
        return self._add("Q", [little], [big])

    def raw(self, data):
        return self._add(f"{len(data)}s", [data])

    def text(self, text, step=8):
        """Text, a NUL, and padding to a multiple of `step`."""
        return self.raw(padded(os.fsencode(text) + b"\0", step))

    def string(self, text):
        """Text as feature sections hold it: after its padded length."""
        data = padded(os.fsencode(text) + b"\0", 64)
        return self.u32(len(data)).raw(data)

    def extend(self, other):
        return self._add(other._layout, other._values["<"], other._values[">"])

    def __len__(self):
        return struct.calcsize("<" + self._layout)

    def pack(self, order):
        return struct.pack(order + self._layout, *self._values[order])


def framed(kind, misc, body):
    """A record: `body` after its header."""
    return Fields().u32(kind).u16(misc, 8 + len(body)).extend(body)
