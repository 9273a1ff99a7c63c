sources += files(
  'lines.c',
  'module.c',
  'names.c',
  'table.c',
)
