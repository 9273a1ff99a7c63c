// Prints the ten hottest functions of a recording's first event.
//
//     cc top_functions.c $(pkg-config --cflags --libs perflite) && ./a.out perf.data
#include <perflite.h>
#include <stdio.h>

static void warn(void *user_data, const char *message)
{
    (void)user_data;
    fprintf(stderr, "warning: %s\n", message);
}

int main(int argc, char **argv)
{
    perflite_options options = {
        .size = sizeof options, .memory_limit = 64 << 20, .on_warning = warn};
    perflite_recording *recording;
    perflite_error error;
    perflite_status status =
        perflite_open(argc > 1 ? argv[1] : "perf.data", &options, &recording, &error);
    if (status == PERFLITE_OK)
        status = perflite_start_rows(recording, "symbol,dso", 0, NULL, &error);

    const perflite_event *event = NULL;
    for (int count = 0; count < 10 && status == PERFLITE_OK; count++) {
        const perflite_row *row;
        status = perflite_next_row(recording, &row, &error);
        if (!row || (event && row->event != event))
            break;
        event = row->event;
        double share = row->period ? 100.0 * (double)row->period / (double)row->total_period : 0;
        printf("%6.2f%%  %s  (%s)\n", share, row->keys[0], row->keys[1]);
    }

    if (status < 0)
        fprintf(stderr, "error: %s\n", error.message);
    perflite_close(recording);
    return status < 0;
}
