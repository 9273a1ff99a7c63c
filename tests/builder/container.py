"""Lays a recording out as a file, a pipe stream or a directory."""

from dataclasses import dataclass
from itertools import groupby

import zstandard

from .abi import Feature, Record
from .fields import Fields, framed, padded

MAGIC = int.from_bytes(b"PERFILE2", "little")
HEADER_SIZE = 104
UPDATE_NAME = 2
RING_BUFFER_SIZE = 16 << 20


@dataclass
class Form:
    pipe: bool = False
    big_endian: bool = False
    attr_size: int = 128
    attrs_last: bool = False  # as when a stream is converted to a file
    event_names: bool = True  # whether there is an EVENT_DESC feature, and in a pipe EVENT_UPDATE
    last_feature: int = 34  # the highest that the recorder knew: 31 in perf 6.1
    zstd: int = 0  # Record.COMPRESSED or Record.COMPRESSED2
    payload_size: int = 1000  # bytes of records in each compressed one, cut wherever that falls
    killed: bool = False  # no data size and no features, though the bitmap claims them

    @property
    def order(self):
        return ">" if self.big_endian else "<"


def encode(recording, form):
    features = _features(recording, form)
    data = _stream(recording.records, form)
    return (_pipe if form.pipe else _file)(recording, form, features, data)


def encode_directory(recording, form, files):
    """Yields each file's name and bytes."""
    start_up, rest = _split_start_up(recording.records)
    rest = [record for record in rest if record[0] != Record.FINISHED_ROUND]
    features = _features(recording, form) | {Feature.DIR_FORMAT: Fields().u64(1)}
    start_up = start_up or [(Record.FINISHED_INIT, framed(Record.FINISHED_INIT, 0, Fields()))]
    yield "data", _file(recording, form, features, _stream(start_up, form))
    for number in range(files):
        yield f"data.{number}", _stream(rest[number::files], form)


def _split_start_up(records):
    kinds = [kind for kind, _ in records]
    count = kinds.index(Record.FINISHED_INIT) + 1 if Record.FINISHED_INIT in kinds else 0
    return records[:count], records[count:]


def _joined(records, form):
    return b"".join(fields.pack(form.order) for _, fields in records)


def _stream(records, form):
    if not form.zstd:
        return _joined(records, form)
    start_up, rest = _split_start_up(records)
    pieces = [_joined(start_up, form)]
    frame = zstandard.ZstdCompressor(level=1).compressobj()
    for from_kernel, run in groupby(rest, lambda record: record[0] < Record.HEADER_ATTR):
        data = _joined(run, form)
        pieces += _compressed(frame, data, form) if from_kernel else [data]
    return b"".join(pieces)


def _compressed(frame, data, form):
    for start in range(0, len(data), form.payload_size):
        payload = frame.compress(data[start:start + form.payload_size])
        payload += frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        body = Fields().raw(payload)
        if form.zstd == Record.COMPRESSED2:
            body = Fields().u64(len(payload)).raw(padded(payload, 8))
        yield framed(form.zstd, 0, body).pack(form.order)


def _concatenated(parts, out):
    for part in parts:
        out.extend(part)
    return out


def _features(recording, form):
    features = dict(recording.features)
    if form.event_names:
        features[Feature.EVENT_DESC] = _concatenated(
            (event.attr(form.attr_size).u32(len(event.ids)).string(event.name).u64(*event.ids)
             for event in recording.events), Fields().u32(len(recording.events), form.attr_size))
    if recording.groups:
        features[Feature.GROUP_DESC] = _concatenated(
            recording.groups, Fields().u32(len(recording.groups)))
    if recording.build_ids and not form.pipe:
        features[Feature.BUILD_ID] = _concatenated(
            (framed(0, misc, body) for misc, body in recording.build_ids), Fields())
    if form.zstd:
        features[Feature.COMPRESSED] = Fields().u32(0, 1, 1, 1, RING_BUFFER_SIZE)
    return features


def _pipe(recording, form, features, data):
    out = Fields().u64(MAGIC, 16)
    for event in recording.events:
        out.extend(framed(Record.HEADER_ATTR, 0, event.attr(form.attr_size).u64(*event.ids)))
    end_marker = max(form.last_feature, *features) + 1
    for number, body in sorted((features | {end_marker: Fields()}).items()):
        out.extend(framed(Record.HEADER_FEATURE, 0, Fields().u64(number).extend(body)))
    for event in recording.events if form.event_names else []:
        update = Fields().u64(UPDATE_NAME, event.ids[0]).text(event.name)
        out.extend(framed(Record.EVENT_UPDATE, 0, update))
    for misc, body in recording.build_ids:
        out.extend(framed(Record.HEADER_BUILD_ID, misc, body))
    return out.pack(form.order) + data


def _attr_table(events, form, ids_offset):
    """The id arrays and then the attrs, and where in the file the attrs begin."""
    ids, attrs = Fields(), Fields()
    for event in events:
        attrs.extend(event.attr(form.attr_size)).u64(ids_offset + len(ids), 8 * len(event.ids))
        ids.u64(*event.ids)
    attrs_offset = ids_offset + len(ids)
    return ids.extend(attrs), attrs_offset


def _feature_table(features, offset):
    table, bodies = Fields(), Fields()
    for _, body in sorted(features.items()):
        table.u64(offset + 16 * len(features) + len(bodies), len(body))
        bodies.extend(body)
    return table.extend(bodies)


def _file(recording, form, features, data):
    attrs, attrs_offset = _attr_table(recording.events, form, HEADER_SIZE)
    data_offset = HEADER_SIZE + (0 if form.attrs_last else len(attrs))
    data_end = data_offset + len(data)
    tail = Fields() if form.killed else _feature_table(features, data_end)
    if form.attrs_last:
        attrs, attrs_offset = _attr_table(recording.events, form, data_end + len(tail))
    entry_size = form.attr_size + 16
    bitmap = sum(1 << number for number in features)
    head = Fields().u64(MAGIC, HEADER_SIZE, entry_size, attrs_offset,
                        entry_size * len(recording.events),
                        data_offset, 0 if form.killed else len(data), 0, 0)
    head.u64(*(bitmap >> shift for shift in range(0, 256, 64)))
    (tail if form.attrs_last else head).extend(attrs)
    return head.pack(form.order) + data + tail.pack(form.order)
