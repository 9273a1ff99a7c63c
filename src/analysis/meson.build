sources += files(
  'call_tree.c',
  'columns.c',
  'drain.c',
  'layout.c',
  'paths.c',
  'place.c',
  'profile.c',
  'raw_stacks.c',
  'rows.c',
)
