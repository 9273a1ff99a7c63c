"""A jitdump file, as a JIT writes it for perf."""

from pathlib import Path

from .fields import Fields

LOAD, MOVE, LINES, CLOSE, UNWIND = range(5)


class Jitdump:
    """Each method appends one record. With `counter`, the times are raw counter values."""

    def __init__(self, pid=100, *, counter=False, big_endian=False, machine=62):
        self.pid = pid
        self.order = ">" if big_endian else "<"
        self.loads = 0
        header = Fields().u32(0x4A695444, 1, 40, machine, 0, pid).u64(0, counter)
        self.data = bytearray(header.pack(self.order))

    def record(self, kind, time, body):
        self.data += Fields().u32(kind, 16 + len(body)).u64(time).extend(body).pack(self.order)

    def load(self, time, address, size, name, *, pid=None, code=None):
        """Returns the index by which a move names this code."""
        self.loads += 1
        body = Fields().u32(pid or self.pid, 0).u64(address, address, size, self.loads)
        self.record(LOAD, time, body.text(name, 1).raw(bytes(size) if code is None else code))
        return self.loads

    def move(self, time, index, old, new, size):
        self.record(MOVE, time, Fields().u32(self.pid, 0).u64(new, old, new, size, index))

    def lines(self, address, *entries):
        """For the next load. An entry is (offset in the code, file, line)."""
        body = Fields().u64(address, len(entries))
        for offset, file, line in entries:
            body.u64(address + offset).u32(line, 0).text(file, 1)
        self.record(LINES, 0, body)

    def unwind(self, size, program):
        """For the next load, of `size` bytes of x86-64 code: its call frame instructions."""
        cie = Fields().u32(0).u8(1).text("zR", 1).u8(1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1)
        frames = Fields().u32(len(cie)).extend(cie)
        code_distance = -(-size // 8) * 8 + len(frames) + 8
        fde = Fields().u32(len(frames) + 4, -code_distance, size).u8(0).raw(program)
        frames.u32(len(fde)).extend(fde).u32(0)
        header = bytes(20)
        total = len(frames) + len(header)
        self.record(UNWIND, 0, Fields().u64(total, len(header), total).extend(frames).raw(header))

    def close(self):
        self.record(CLOSE, 0, Fields())

    def write(self, folder):
        path = Path(folder) / f"jit-{self.pid}.dump"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data)
        return path
