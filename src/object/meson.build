sources += files(
  'demangle.c',
  'elf.c',
  'elf_symbols.c',
  'inflate.c',
  'kallsyms.c',
  'lazy_inflate.c',
  'perf_map.c',
  'plt.c',
  'symbol_choice.c',
  'symbol_index.c',
  'symbol_list.c',
  'symbol_names.c',
  'symbol_sort.c',
  'symbol_stream.c',
  'symbols.c',
)
subdir('dwarf')
