sources += files(
  'firefox.c',
  'json.c',
  'jsonl.c',
  'speedscope.c',
  'tracks.c',
)
