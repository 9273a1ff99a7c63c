sources += files(
  'header.c',
  'header_bpf.c',
  'header_events.c',
  'record_text.c',
  'stats.c',
  'tracepoint.c',
  'tracepoint_format.c',
  'tracepoint_guard.c',
)
