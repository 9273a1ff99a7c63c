"""Builds ELF files that hold symbols and whichever other sections a test gives them."""

import os
import struct
import zlib
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

from .fields import padded

Machine = IntEnum("Machine", dict(I386=3, PPC64=21, S390=22, ARM=40, X86_64=62, AARCH64=183,
                                  RISCV=243))
SymbolType = IntEnum("SymbolType", dict(NOTYPE=0, OBJECT=1, FUNC=2, SECTION=3, FILE=4, TLS=6,
                                        IFUNC=10))
Binding = IntEnum("Binding", dict(LOCAL=0, GLOBAL=1, WEAK=2))

PROGBITS, SYMTAB, STRTAB, RELA, NOTE, NOBITS, DYNSYM = 1, 2, 3, 4, 7, 8, 11
WRITE, ALLOC, EXECUTE = 1, 2, 4
SPECIAL_SECTIONS = {"undefined": 0, "absolute": 0xfff1}
PAGE = 0x1000


@dataclass
class Section:
    name: str
    data: bytes
    type: int = PROGBITS
    flags: int = 0
    address: int = 0
    offset: int = 0  # in the file; chosen when it is written, unless given
    link: str = ""
    info: int = 0
    entry_size: int = 0


@dataclass
class Symbol:
    name: str
    address: int
    size: int
    type: int
    binding: int
    section: str
    visibility: int
    table: str


class Elf:
    """A file whose .text is at offset 0x1000, and at address `text`. Methods return self."""

    def __init__(self, *, build_id=None, text=0x1000, text_size=0x4000, bits=64, big_endian=False,
                 machine=Machine.X86_64, shared=True):
        self.build_id = build_id
        self.bits = bits
        self.order = ">" if big_endian else "<"
        self.machine = machine
        self.shared = shared
        self.symbols = []
        self.sections = []
        self.imports = []
        self.section(".text", bytes(text_size), flags=ALLOC | EXECUTE, address=text, offset=PAGE)

    def section(self, name, data, **details):
        """See Section. One that has an offset is a loadable segment too."""
        self.sections.append(Section(name, data, **details))
        return self

    def symbol(self, name, address, size=0, *, type=SymbolType.NOTYPE, binding=Binding.GLOBAL,
               section=".text", visibility=0, table=".symtab"):
        """`section` may also be "undefined" or "absolute"; `table` may be ".dynsym"."""
        self.symbols.append(Symbol(name, address, size, type, binding, section, visibility, table))
        return self

    def function(self, name, address, size, **details):
        return self.symbol(name, address, size, type=SymbolType.FUNC, **details)

    def plt(self, address, names):
        """An x86-64 PLT at that address and offset: a 16-byte header, then a slot for each name."""
        self.imports = names
        for name in names:
            self.function(name, 0, 0, section="undefined", table=".dynsym")
        return self.section(".plt", bytes(16 + 16 * len(names)), flags=ALLOC | EXECUTE,
                            address=address, offset=address, entry_size=16)

    def debuglink(self, path):
        """Links to the debug file at `path`, by its base name and checksum."""
        name = padded(os.fsencode(Path(path).name) + b"\0", 4)
        checksum = self._pack("I", zlib.crc32(Path(path).read_bytes()))
        return self.section(".gnu_debuglink", name + checksum)

    def to_bytes(self, *, stripped=False, debug_only=False):
        """`stripped` drops .symtab. `debug_only` gives what objcopy --only-keep-debug would."""
        sections = self._all_sections(stripped)
        loaded = sorted((s for s in sections if s.offset), key=lambda section: section.address)
        notes = [section for section in sections if section.type == NOTE]
        if debug_only:
            for section in sections:
                if section.flags & ALLOC and section.type != NOTE:
                    section.type, section.offset = NOBITS, PAGE
        image = _lay_out(sections)
        segments = [self._segment(1, s, PAGE) for s in loaded]
        segments += [self._segment(4, s, 4) for s in notes]
        head = self._header(len(segments), len(image), len(sections)) + b"".join(segments)
        image[:len(head)] = head
        return bytes(image) + self._section_headers(sections)

    def write(self, path, **form):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.to_bytes(**form))
        return path

    def _pack(self, layout, *values):
        """As struct.pack, where W is a word of the file's size."""
        return struct.pack(self.order + layout.replace("W", "Q" if self.bits == 64 else "I"),
                           *values)

    def _table(self, name):
        chosen = [symbol for symbol in self.symbols if symbol.table == name]
        return sorted(chosen, key=lambda symbol: symbol.binding != Binding.LOCAL)

    def _all_sections(self, stripped):
        sections = [Section("", b"", type=0)] + [replace(section) for section in self.sections]
        if self.build_id is not None:
            note = self._pack("III", 4, len(self.build_id), 3) + b"GNU\0" + padded(self.build_id, 4)
            sections.append(Section(".note.gnu.build-id", note, NOTE, ALLOC))
        numbers = {section.name: i for i, section in enumerate(sections)} | SPECIAL_SECTIONS
        sections += self._symbol_sections(".dynsym", ".dynstr", DYNSYM, ALLOC, numbers)
        if not stripped:
            sections += self._symbol_sections(".symtab", ".strtab", SYMTAB, 0, numbers)
        if self.imports:
            sections.append(self._jump_slots(numbers[".plt"]))
        sections.append(Section(".shstrtab", b"", STRTAB))
        sections[-1].data = b"".join(section.name.encode() + b"\0" for section in sections)
        return sections

    def _symbol_sections(self, name, names_name, type, flags, section_numbers):
        symbols = self._table(name)
        if not symbols:
            return []
        entry_size = 24 if self.bits == 64 else 16
        entries, names = bytearray(entry_size), bytearray(1)
        for symbol in symbols:
            kind = (symbol.binding << 4 | symbol.type, symbol.visibility,
                    section_numbers[symbol.section])
            if self.bits == 64:
                entries += self._pack("IBBHWW", len(names), *kind, symbol.address, symbol.size)
            else:
                entries += self._pack("IWWBBH", len(names), symbol.address, symbol.size, *kind)
            names += os.fsencode(symbol.name) + b"\0"
        first_global = 1 + sum(symbol.binding == Binding.LOCAL for symbol in symbols)
        return [Section(name, entries, type, flags, link=names_name, info=first_global,
                        entry_size=entry_size), Section(names_name, names, STRTAB, flags)]

    def _jump_slots(self, plt_number):
        names = [symbol.name for symbol in self._table(".dynsym")]
        data = b"".join(self._pack("QQQ", 0x100000 + 8 * slot, (names.index(name) + 1) << 32 | 7, 0)
                        for slot, name in enumerate(self.imports))
        return Section(".rela.plt", data, RELA, ALLOC, link=".dynsym", info=plt_number,
                       entry_size=24)

    def _segment(self, type, section, alignment):
        size = len(section.data)
        flags = 4 | (2 if section.flags & WRITE else 0) | (1 if section.flags & EXECUTE else 0)
        place = (section.offset, section.address, section.address,
                 0 if section.type == NOBITS else size, size)
        if self.bits == 64:
            return self._pack("IIWWWWWW", type, flags, *place, alignment)
        return self._pack("IWWWWWIW", type, *place, flags, alignment)

    def _header(self, segment_count, sections_offset, section_count):
        header_size, segment_size, section_size = (64, 56, 64) if self.bits == 64 else (52, 32, 40)
        identity = b"\x7fELF" + bytes([self.bits // 32, 1 + (self.order == ">"), 1]) + bytes(9)
        return identity + self._pack(
            "HHIWWWIHHHHHH", 3 if self.shared else 2, self.machine, 1, 0, header_size,
            sections_offset, 0, header_size, segment_size, segment_count, section_size,
            section_count, section_count - 1)

    def _section_headers(self, sections):
        numbers = {section.name: i for i, section in enumerate(sections)}
        headers, name_offset = b"", 0
        for s in sections:
            headers += self._pack("IIWWWWIIWW", name_offset, s.type, s.flags, s.address, s.offset,
                                  len(s.data), numbers[s.link], s.info, 4 if s.type else 0,
                                  s.entry_size)
            name_offset += len(s.name) + 1
        return headers


def _lay_out(sections):
    """The file up to its section headers. Gives an offset to each section that has none."""
    image = bytearray(PAGE)
    for section in sorted(sections[1:], key=lambda section: section.offset or float("inf")):
        if section.type != NOBITS:
            section.offset = section.offset or len(image)
            assert section.offset >= len(image), f"{section.name} overlaps another section"
            image = padded(image.ljust(section.offset, b"\0") + section.data, 8)
    return image
