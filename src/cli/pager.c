#include "cli/pager.h"

#include "cli/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL_SYNTAX " \t\n|&;<>()$`\\\"'*?[#~="

static const char default_pager[] = "less";
static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

// For the signal handler.
static struct pager running;

struct pager pager_choose(void)
{
    static const char *const variables[] = {"PERFLITE_PAGER", "PERF_PAGER", "PAGER"};
    const char *command = NULL;
    for (size_t i = 0; i < COUNT_OF(variables) && !command; i++)
        command = getenv(variables[i]);
    if (command && (!*command || same_text(command, "cat")))
        return (struct pager){0};
    setenv("LESS", "FRX", false);
    return (struct pager){.command = command ? command : default_pager};
}

static int wait_for(pid_t process)
{
    int status = 0;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

// If we died first, the shell and the pager would both read the terminal.
static void die_after_pager(int number)
{
    // Other threads may still write. A broken pipe in the descriptor's place stops them quietly.
    int ends[2];
    if (pipe(ends) == 0) {
        close(ends[0]);
        dup2(ends[1], running.descriptor);
    } else {
        close(running.descriptor);
    }
    wait_for(running.process);
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_fatal_signals(void (*handler)(int))
{
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        if (signal(fatal_signals[i], handler) == SIG_IGN)
            signal(fatal_signals[i], SIG_IGN);
    }
}

// Returns an errno value. A plain name runs without a shell, so that its absence is seen here.
static int spawn(const char *command, int input, pid_t *process)
{
    char *through_shell[] = {"/bin/sh", "-c", (char *)command, NULL};
    char **words = strpbrk(command, SHELL_SYNTAX) ? through_shell : through_shell + 2;
    // Under an emulator, posix_spawn() does not tell.
    char path[PATH_MAX];
    if (strchr(words[0], '/') ? access(words[0], F_OK) != 0
                              : !next_program(words[0], &(const char *){NULL}, path))
        return ENOENT;
    sigset_t ignored_by_us;
    sigemptyset(&ignored_by_us);
    sigaddset(&ignored_by_us, SIGPIPE);
    sigaddset(&ignored_by_us, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (!error)
        error = posix_spawnp(process, words[0], &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int spawn_behind_pipe(struct pager *pager)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    pid_t process;
    int error = spawn(pager->command, ends[0], &process);
    close(ends[0]);
    if (error) {
        close(ends[1]);
        return error;
    }
    pager->process = process;
    pager->descriptor = ends[1];
    return 0;
}

bool pager_start(struct pager *pager, struct context *context)
{
    if (!pager->command)
        return false;
    int error = spawn_behind_pipe(pager);
    if (!error) {
        running = *pager;
        handle_fatal_signals(die_after_pager);
    } else if (pager->command != default_pager) {
        context_warn(context, "cannot run the pager '%s': %s", pager->command, error_text(error));
    }
    return !error;
}

void pager_finish(struct pager *pager, struct context *context)
{
    if (!pager->process)
        return;
    close(pager->descriptor);
    int status = wait_for(pager->process);
    handle_fatal_signals(SIG_DFL);
    pager->process = 0;
    // These are the shell's statuses for a command that it could not run. The output is lost, and
    // the broken pipe that we may have seen was not the reader's choice.
    if (WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127)) {
        if (context->failure == FAILURE_CLOSED)
            context->failure = FAILURE_NONE;
        context_fail(context, FAILURE_OUTPUT, "cannot run the pager '%s'", pager->command);
    }
}
