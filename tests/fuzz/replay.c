// Runs every variant of a fuzz target on some files, naming each on standard error first.
//
//     fuzz_replay TARGET FILE...
#include "fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void replay(const struct fuzz_target *target, const char *path)
{
    struct stat status = {0};
    int descriptor = open(path, O_RDONLY);
    require(descriptor >= 0 && fstat(descriptor, &status) == 0, "the file exists");
    size_t size = (size_t)status.st_size;
    u8 *bytes = malloc(MAX(size, 1U));
    require(bytes && read_fully(descriptor, bytes, size) == (s64)size, "the file can be read");
    close(descriptor);
    for (unsigned variant = 0; variant < fuzz_variant_count(target); variant++) {
        fprintf(stderr, "%s %s\n", path, target->commands ? target->commands[variant] : "");
        fuzz_run(target, variant, (struct fuzz_input){bytes, size});
    }
    free(bytes);
}

int main(int count, char **words)
{
    const struct fuzz_target *target = fuzz_start(words[1]);
    for (int i = 2; i < count; i++)
        replay(target, words[i]);
    return 0;
}
