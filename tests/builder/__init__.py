"""Builds perf.data and ELF files in code, so that a test shows the oddity it is about.

    app = Elf(build_id=b"\\x01" * 20).function("main", 0x1000, 0x100).write(tmp_path / "app")
    recording = Recording()
    recording.comm(100, "app")
    recording.mmap(100, 0x400000, 0x10000, app)
    recording.sample(0x401010, pid=100, period=7)
    recording.write(tmp_path / "perf.data", pipe=True, zstd=Record.COMPRESSED2)
"""

from .abi import Context, Feature, Misc, Mode, Read, Record, Sample
from .elf import Binding, Elf, Machine, SymbolType
from .event import Branch, Event
from .fields import Fields
from .jitdump import Jitdump
from .recording import Recording

__all__ = [
    "Binding", "Branch", "Context", "Elf", "Event", "Feature", "Fields", "Jitdump", "Machine",
    "Misc", "Mode", "Read", "Record", "Recording", "Sample", "SymbolType",
]
