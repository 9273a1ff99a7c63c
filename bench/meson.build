foreach name : ['maps_bench', 'symbols_bench']
  executable(name, name + '.c', dependencies: core, build_by_default: false)
endforeach
