sources += files(
  'deferred.c',
  'filter.c',
  'frames.c',
  'generated.c',
  'name_cache.c',
  'naming.c',
  'pipeline.c',
  'sample_stream.c',
  'sequencer.c',
  'stream_frame.c',
)
