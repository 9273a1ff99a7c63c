executable('symbols_bench', 'symbols_bench.c', dependencies: core, build_by_default: false)
