"""Takes a little-endian recording apart, for tests of what was written."""

import struct
from collections import namedtuple

from builder import Misc, Record

TRACING_DATA, AUXTRACE = 66, 71

StoredRecord = namedtuple("StoredRecord", "kind misc body offset")
StoredMap = namedtuple("StoredMap", "pid path build_id")


def split(data, at, end):
    """A payload that follows a record counts as part of its body."""
    while at < end:
        kind, misc, size = struct.unpack_from("<IHH", data, at)
        if kind in (TRACING_DATA, AUXTRACE):
            size += struct.unpack_from("<I", data, at + 8)[0]
        yield StoredRecord(kind, misc, data[at + 8:at + size], at)
        at += size


def text(data):
    return data.split(b"\0")[0].decode()


class Stored:
    def __init__(self, path):
        data = path.read_bytes()
        self.features = {}
        self.is_pipe = struct.unpack_from("<Q", data, 8)[0] == 16
        if self.is_pipe:
            self.records = list(split(data, 16, len(data)))
            return
        entry_size, _, _, start, size = struct.unpack_from("<5Q", data, 16)
        self.attr_size = entry_size - 16
        self.records = list(split(data, start, start + size))
        bitmap = int.from_bytes(data[72:104], "little")
        for slot, number in enumerate(bit for bit in range(256) if bitmap >> bit & 1):
            offset, length = struct.unpack_from("<2Q", data, start + size + 16 * slot)
            self.features[number] = data[offset:offset + length]

    def of_kind(self, kind):
        return [record for record in self.records if record.kind == kind]

    @property
    def maps(self):
        return [StoredMap(struct.unpack_from("<i", body)[0], text(body[64:]),
                          body[36:36 + body[32]] if misc & Misc.MMAP_BUILD_ID else None)
                for _, misc, body, _ in self.of_kind(Record.MMAP2)]

    @property
    def listed(self):
        """Each path's build-id."""
        section = self.features.get(2, b"")
        entries = [*split(section, 0, len(section)), *self.of_kind(Record.HEADER_BUILD_ID)]
        return {text(entry.body[28:]): entry.body[4:4 + entry.body[24]] for entry in entries}
