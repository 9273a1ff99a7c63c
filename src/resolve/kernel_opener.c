#include "resolve/kernel_opener.h"

void kernel_opener_release(struct kernel_opener *opener)
{
    pthread_mutex_lock(&opener->lock);
    opener->is_released = true;
    pthread_cond_broadcast(&opener->released);
    pthread_mutex_unlock(&opener->lock);
}

static void open_kernel(void *argument)
{
    struct kernel_opener *opener = argument;
    locator_image(opener->locator, opener->kernel);
    kernel_opener_release(opener);
}

void kernel_opener_start(struct kernel_opener *opener, struct locator *locator,
                         struct binary *kernel)
{
    if (opener->is_claimed || atomic_exchange(&opener->is_claimed, true))
        return;
    opener->locator = locator;
    opener->kernel = kernel;
    if (workers_allowed(opener->context) < 2 ||
        !task_start(opener->context, &opener->task, open_kernel, opener))
        open_kernel(opener);
    pthread_mutex_lock(&opener->lock);
    while (!opener->is_released)
        pthread_cond_wait(&opener->released, &opener->lock);
    pthread_mutex_unlock(&opener->lock);
}

void kernel_opener_finish(struct kernel_opener *opener)
{
    task_finish(opener->context, &opener->task);
}
