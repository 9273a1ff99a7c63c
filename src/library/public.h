// The public header, with its functions made visible. All else in the library is hidden.
#pragma once

#pragma GCC visibility push(default)
#include "perflite.h"
#pragma GCC visibility pop
