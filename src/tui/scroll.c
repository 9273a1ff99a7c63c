#include "tui/scroll.h"

#include "tui/screen.h"

void scroll_settle(struct scroll *scroll, u64 count, int height)
{
    u64 page = (u64)MAX(height, 1);
    scroll->cursor = MIN(scroll->cursor, count - MIN(count, 1U));
    scroll->top =
        CLAMP(scroll->top, scroll->cursor - MIN(scroll->cursor, page - 1), scroll->cursor);
    scroll->top = MIN(scroll->top, count - MIN(count, page));
}

bool scroll_by_key(struct scroll *scroll, int key, u64 count, int height)
{
    u64 page = (u64)MAX(height, 1);
    if (key == INPUT_UP || key == INPUT_DOWN) {
        scroll->cursor += key == INPUT_DOWN ? 1 : -(u64)(scroll->cursor > 0);
    } else if (key == INPUT_PAGE_DOWN || key == ' ') {
        scroll->cursor += page;
        scroll->top += page;
    } else if (key == INPUT_PAGE_UP) {
        scroll->cursor -= MIN(scroll->cursor, page);
        scroll->top -= MIN(scroll->top, page);
    } else if (key == INPUT_HOME || key == INPUT_END) {
        scroll->cursor = key == INPUT_HOME ? 0 : count;
    } else {
        return false;
    }
    scroll_settle(scroll, count, height);
    return true;
}
