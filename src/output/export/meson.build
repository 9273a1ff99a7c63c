sources += files(
  'catalog.c',
  'code_site.c',
  'export.c',
  'folded.c',
  'pprof.c',
  'protobuf.c',
)
subdir('sql')
