// A cursor in a list, and the first item in view.
#pragma once

#include "base/basics.h"

struct scroll {
    u64 cursor, top;
};

// Applies a key that moves the cursor, or returns false.
bool scroll_by_key(struct scroll *scroll, int key, u64 count, int height);
// Brings the cursor into the list, and into view.
void scroll_settle(struct scroll *scroll, u64 count, int height);
