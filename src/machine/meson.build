sources += files(
  'binary.c',
  'file_search.c',
  'image.c',
  'kernel_search.c',
  'locator.c',
  'machine.c',
  'maps.c',
  'threads.c',
)
