sources += files('flame.c', 'gather.c', 'thinning.c')
