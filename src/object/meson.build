sources += files(
  'elf.c',
)
