sources += files(
  'capstone.c',
  'disassembler.c',
  'flow.c',
  'objdump.c',
  'wrapper.c',
  'x86_spelling.c',
)
