// Writes the manual pages and the shells' completions from the tables that also give the parsing
// and the help. It runs at build time.
#pragma once

#include "cli/command.h"
#include "cli/global_options.h"

#include <stdio.h>

// Each row that help shows. `break` leaves only one group.
#define for_each_shown_row(row, groups)                                                            \
    for (const struct option_group *group = (groups); group->rows; group++)                        \
        for (const struct option_row *row = group->rows; (row)->name; (row)++)                     \
            if ((row)->help)

#define for_each_command(command)                                                                  \
    for (const struct command *const *next = commands, *(command); ((command) = *next); next++)

void write_main_page(FILE *out);
void write_command_page(FILE *out, const struct command *command);

void write_bash(FILE *out);
void write_zsh(FILE *out);
void write_fish(FILE *out);
