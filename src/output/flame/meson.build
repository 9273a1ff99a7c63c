# The scripts are in the order in which they run.
page_sources = files(
  'page/body.html',
  'page/style.css',
  'page/dom.js',
  'page/data.js',
  'page/format.js',
  'page/selection.js',
  'page/tree.js',
  'page/palette.js',
  'page/graph.js',
  'page/strip.js',
  'page/table.js',
  'page/panels.js',
  'page/main.js',
)
sources += files('data.c', 'flame.c', 'picture.c')
sources += custom_target(
  output: 'page.c',
  input: page_sources,
  command: [find_program('../../../scripts/embed_page.py'), '@OUTPUT@', '@INPUT@'],
)
