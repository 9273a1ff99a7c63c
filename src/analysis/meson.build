sources += files(
  'call_tree.c',
  'checkup.c',
  'columns.c',
  'drain.c',
  'layout.c',
  'paths.c',
  'place.c',
  'problems.c',
  'profile.c',
  'raw_stacks.c',
  'rows.c',
)
