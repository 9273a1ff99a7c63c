// Runs GNU's or LLVM's objdump, with no shell, and reads its listing. The program is the user's
// choice or one of those named here; a recording has no say in it.
#include "base/context.h"
#include "object/disassembly/decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_LINE 512
#define HEX_DIGITS "0123456789abcdef"
#define LLVM "llvm-objdump"

const char *objdump_candidate(u16 machine, unsigned number)
{
    static const struct {
        u16 machine;
        const char *program;
    } cross[] = {
        {EM_X86_64, "x86_64-linux-gnu-objdump"},   {EM_386, "x86_64-linux-gnu-objdump"},
        {EM_AARCH64, "aarch64-linux-gnu-objdump"}, {EM_ARM, "arm-linux-gnueabihf-objdump"},
        {EM_RISCV, "riscv64-linux-gnu-objdump"},   {EM_PPC64, "powerpc64le-linux-gnu-objdump"},
        {EM_S390, "s390x-linux-gnu-objdump"},
    };
    for (size_t i = 0; i < COUNT_OF(cross); i++)
        if (cross[i].machine == machine && number-- == 0)
            return cross[i].program;
    return number == 0 ? "objdump" : number == 1 ? LLVM : NULL;
}

// LLVM takes the oldest processor unless it is told otherwise.
static const char *llvm_features(u16 machine)
{
    return machine == EM_RISCV     ? "--mattr=+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbs"
           : machine == EM_AARCH64 ? "--mattr=+v9a,+sve2,+crypto,+mte,+fullfp16,+bf16,+i8mm"
           : machine == EM_ARM     ? "--mattr=+armv8-a,+neon,+crypto"
                                   : NULL;
}

// Returns an errno value.
static int spawn(const char *program, const struct code *code, const char *style, int input,
                 int output, pid_t *process)
{
    const char *words[10] = {program, "-d", "-z", "--no-show-raw-insn"};
    size_t count = 4;
    if (style) {
        words[count++] = "-M";
        words[count++] = style;
    }
    if (strstr(base_name(program), LLVM)) {
        words[count++] = "--print-imm-hex";
        if (llvm_features(code->machine))
            words[count++] = llvm_features(code->machine);
    }
    words[count] = "/dev/stdin";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawnp(process, program, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

// Drops the comment, and turns "1234 <.text+0x4>" into "0x1234".
static void add_text(const struct code *code, char *line, struct text *text)
{
    static const char *const comments[] = {" # ", " // ", " @ ", " ; "};
    char *to = line;
    for (const char *from = line; *from; from++) {
        bool is_space = (u8)*from <= ' ' || (u8)*from >= 0x7f;
        bool is_tight = to == line || to[-1] == ' ' || (to[-1] == ',' && code_is_x86(code));
        if (!is_space || !is_tight)
            *to++ = (char)(is_space ? ' ' : *from);
    }
    *to = 0;
    for (size_t i = 0; i < COUNT_OF(comments); i++)
        if ((to = strstr(line, comments[i])))
            *to = 0;
    char *label = strstr(line, " <"), *end = label ? label : line + strlen(line);
    while (end > line && end[-1] == ' ')
        end--;
    char *digits = end;
    while (label && digits > line && strchr(HEX_DIGITS, digits[-1]))
        digits--;
    text_append(text, line, (size_t)(digits - line));
    text_add(text, digits < end && digits > line && strchr(" ,", digits[-1]) ? "0x" : "");
    text_append(text, digits, (size_t)(end - digits));
}

static void parse_line(const struct code *code, char *line, struct listing *listing)
{
    char *start = line + strspn(line, " "), *colon = start + strspn(start, HEX_DIGITS);
    if (colon == start || *colon != ':')
        return;
    u64 offset = strtoull(start, NULL, 16) - code->address;
    bool is_next = listing->instructions.count ? offset > vec_last(&listing->instructions)->offset
                                               : offset == 0;
    if (is_next && offset < code->size && listing_begin(listing, (u32)offset))
        add_text(code, colon + 1, &listing->text);
}

static void read_listing(int descriptor, const struct code *code, struct listing *listing)
{
    char buffer[16 * KIB], line[LONGEST_LINE];
    size_t length = 0;
    for (s64 size; !context_failed(listing->text.context) &&
                   (size = read_fully(descriptor, buffer, sizeof buffer)) > 0;) {
        for (const char *at = buffer; at < buffer + size; at++) {
            if (*at == '\n') {
                line[length] = 0;
                parse_line(code, line, listing);
                length = 0;
            } else if (length + 1 < sizeof line) {
                line[length++] = *at;
            }
        }
    }
}

// Returns an errno value.
static int start(struct context *context, const char *program, const struct code *code,
                 const char *style, pid_t *process, int *output)
{
    SCOPED_TEXT file = text_empty(context);
    wrap_in_elf(code, &file);
    int input = memfd_create("code", MFD_CLOEXEC), ends[2] = {-1, -1};
    bool is_ready = input >= 0 && write_fully(input, file.bytes, file.length) == (s64)file.length &&
                    pipe2(ends, O_CLOEXEC) == 0;
    int error = is_ready ? spawn(program, code, style, input, ends[1], process) : errno;
    if (input >= 0)
        close(input);
    if (is_ready)
        close(ends[1]);
    if (is_ready && error)
        close(ends[0]);
    if (!is_ready || error == ENOMEM || error == EAGAIN || error == EMFILE)
        context_fail(context, FAILURE_INPUT, "cannot run %s: %s", program, error_text(error));
    *output = ends[0];
    return error;
}

bool objdump_list(const char *program, const struct code *code, const char *style,
                  struct listing *listing, struct text *problem)
{
    struct context *context = listing->text.context;
    pid_t process = 0;
    int output, status = 0, error = start(context, program, code, style, &process, &output);
    if (error || !process) {
        text_format(problem, "cannot run %s: %s", program, error_text(error));
        return false;
    }
    listing_clear(listing);
    read_listing(output, code, listing);
    if (context_failed(context))
        kill(process, SIGKILL);
    close(output);
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status == 0 && listing->instructions.count)
        return !context_failed(context);
    text_format(problem, "%s could not decode its instructions", program);
    return false;
}
