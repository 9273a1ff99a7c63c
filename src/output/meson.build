sources += files(
  'diff.c',
  'diff_gate.c',
  'doctor_json.c',
  'doctor_text.c',
  'graph_text.c',
  'header.c',
  'header_bpf.c',
  'header_events.c',
  'record_text.c',
  'report.c',
  'script.c',
  'script_fields.c',
  'script_line.c',
  'stats.c',
  'table_text.c',
)
subdir('export')
