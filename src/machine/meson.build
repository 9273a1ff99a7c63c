sources += files(
  'binary.c',
  'file_search.c',
  'image.c',
  'jit.c',
  'jit_evidence.c',
  'jit_files.c',
  'kernel_search.c',
  'locator.c',
  'machine.c',
  'maps.c',
  'threads.c',
)
