#include "base/output.h"

#include "base/context.h"

#include <errno.h>

void output_deinit(struct output *output)
{
    text_free(&output->buffer);
}

static bool write_out(struct output *output, const void *bytes, size_t size)
{
    struct context *context = output->buffer.context;
    if (context_failed(context))
        return false;
    if (size && output->before_write)
        output->before_write(output);
    if (write_fully(output->descriptor, bytes, size) >= 0)
        return true;
    return context_fail(context, errno == EPIPE ? FAILURE_CLOSED : FAILURE_OUTPUT,
                        "cannot write to %s: %s", output->name, error_text(errno));
}

bool output_flush(struct output *output)
{
    size_t length = output->buffer.length;
    output->buffer.length = 0;
    return write_out(output, output->buffer.bytes, length);
}

bool output_write(struct output *output, const void *bytes, size_t size)
{
    return output_flush(output) && write_out(output, bytes, size);
}
