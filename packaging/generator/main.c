//     describe man FOLDER
//     describe bash|zsh|fish|flags
#include "describe.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

// `command` is null for the main page.
static void write_page(const char *folder, const struct command *command)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/perflite%s%s.1", folder, command ? "-" : "",
             command ? command->name : "");
    FILE *out = fopen(path, "w");
    require(out, path);
    if (command)
        write_command_page(out, command);
    else
        write_main_page(out);
    require(!ferror(out) && fclose(out) == 0, path);
}

static void write_pages(const char *folder)
{
    require(mkdir(folder, 0755) == 0 || errno == EEXIST, folder);
    write_page(folder, NULL);
    for_each_command (command)
        write_page(folder, command);
}

static void list_flags(const char *command, const struct option_group *groups)
{
    for (const struct option_group *group = groups; group->rows; group++) {
        for (const struct option_row *row = group->rows; row->name; row++) {
            const char *value = !row->argument ? "" : row->if_omitted ? "[=]" : "=";
            if (option_owns_name(groups, row))
                printf("%s --%s%s\n", command, row->name, value);
            if (row->letter)
                printf("%s -%c%s\n", command, row->letter, value);
        }
    }
}

// Hidden ones too, for the test that no release drops a flag.
static void write_flags(void)
{
    list_flags("perflite", global_option_groups);
    for_each_command (command)
        list_flags(command->name, command_options(command).groups);
}

int main(int count, char **words)
{
    const char *what = count > 1 ? words[1] : "";
    if (same_text(what, "man") && count == 3) {
        write_pages(words[2]);
    } else if (same_text(what, "bash")) {
        write_bash(stdout);
    } else if (same_text(what, "zsh")) {
        write_zsh(stdout);
    } else if (same_text(what, "fish")) {
        write_fish(stdout);
    } else if (same_text(what, "flags")) {
        write_flags();
    } else {
        fputs("usage: describe man FOLDER | bash | zsh | fish | flags\n", stderr);
        return EXIT_FAILURE;
    }
    require(fflush(stdout) == 0 && !ferror(stdout), "standard output");
    return EXIT_SUCCESS;
}
