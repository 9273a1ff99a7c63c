cli_sources = files(
  'analysis.c',
  'annotate.c',
  'archive.c',
  'browsing.c',
  'buildid_cache.c',
  'buildid_list.c',
  'c2c.c',
  'cli.c',
  'command.c',
  'diff.c',
  'doctor.c',
  'evlist.c',
  'export.c',
  'global_options.c',
  'help.c',
  'inject.c',
  'kvm.c',
  'mem.c',
  'messages.c',
  'options.c',
  'pager.c',
  'passthrough.c',
  'perf_flags.c',
  'programs.c',
  'progress.c',
  'report.c',
  'resources.c',
  'script.c',
  'session.c',
  'size.c',
  'system.c',
  'version.c',
)
cli_main = files('main.c')

# A library, so that tests can run whole commands in their own process.
cli_library = static_library('perflite-cli', cli_sources, tui_sources, dependencies: [core, curses])
cli = declare_dependency(link_with: cli_library, dependencies: core)
