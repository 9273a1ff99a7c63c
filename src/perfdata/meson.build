sources += files(
  'event.c',
  'event_name.c',
  'features.c',
  'feed.c',
  'reader.c',
  'record.c',
  'recording.c',
  'sample.c',
  'scanner.c',
  'stream_header.c',
  'tracing_data.c',
)
