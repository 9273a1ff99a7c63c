// A JIT in miniature: logs COUNT tiny functions in a jitdump, a quarter of them over earlier ones,
// and calls them at random. Usage: jit SECONDS COUNT FOLDER
#include "workload.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#define MACHINE 62
static const uint8_t instructions[] = {0xb9, 0, 1, 0, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
#elif defined(__aarch64__)
#define MACHINE 183
static const uint32_t instructions[] = {0x52802000, 0x71000400, 0x54ffffe1, 0xd65f03c0};
#else
#error "there is no counting loop for this architecture"
#endif

#define SLOT_SIZE 64

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void load(FILE *dump, char *code, uint64_t index)
{
    memcpy(code, instructions, sizeof instructions);
    __builtin___clear_cache(code, code + sizeof instructions);
    char name[64];
    size_t name_size = 1 + (size_t)snprintf(name, sizeof name, "handler_%llu app/routes.js",
                                            (unsigned long long)index);
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t mapped_at, address, code_size, index;
    } record = {0,
                (uint32_t)(sizeof record + name_size + sizeof instructions),
                now(),
                (uint32_t)getpid(),
                (uint32_t)getpid(),
                (uintptr_t)code,
                (uintptr_t)code,
                sizeof instructions,
                index};
    fwrite(&record, sizeof record, 1, dump);
    fwrite(name, name_size, 1, dump);
    fwrite(instructions, sizeof instructions, 1, dump);
}

static FILE *announce_dump(const char *folder)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/jit-%d.dump", folder, getpid());
    FILE *dump = fopen(path, "w+");
    uint32_t header[10] = {0x4a695444, 1, sizeof header, MACHINE, 0, (uint32_t)getpid()};
    if (!dump || fwrite(header, sizeof header, 1, dump) != 1 ||
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED) {
        perror(path);
        exit(1);
    }
    return dump;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    uint64_t count = strtoull(argv[2], NULL, 10), slots = count - count / 4, state = 1, loaded = 0;
    FILE *dump = announce_dump(argv[3]);
    char *code = mmap(NULL, slots * SLOT_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED || !slots)
        return 1;
    for (; loaded < slots; loaded++)
        load(dump, code + loaded * SLOT_SIZE, loaded);
    for (clock_t deadline = deadline_after(argv[1]); clock() < deadline || loaded < count;) {
        for (int i = 0; i < 10 && loaded < count; i++)
            load(dump, code + (state = scramble(state)) % slots * SLOT_SIZE, loaded++);
        for (int i = 0; i < 1000; i++)
            ((void (*)(void))(code + (state = scramble(state)) % slots * SLOT_SIZE))();
    }
    return fclose(dump) != 0;
}
