sources += files(
  'deferred.c',
  'filter.c',
  'frames.c',
  'generated.c',
  'name_cache.c',
  'naming.c',
  'pipeline.c',
  'sequencer.c',
)
