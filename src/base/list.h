// A circular, doubly linked list whose links are embedded in the items.
#pragma once

#include "base/basics.h"

// Both a list's head and an item's link. A zeroed link is in no list.
struct list {
    struct list *next, *previous;
};

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *item)
{
    *item = (struct list){.next = head, .previous = head->previous};
    head->previous->next = item;
    head->previous = item;
}

// Does nothing to an item that is in no list.
static inline void list_remove(struct list *item)
{
    if (!item->next)
        return;
    item->next->previous = item->previous;
    item->previous->next = item->next;
    *item = (struct list){0};
}
