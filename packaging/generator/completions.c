// Completions for bash, zsh and fish. A value or an operand completes as a file, unless its name in
// the help says that it is something else.
#include "describe.h"

#include "cli/passthrough.h"

enum value {
    VALUE_NONE,
    VALUE_FILE,
    VALUE_DIRECTORY,
    VALUE_OTHER,
};

static enum value value_of(const struct option_row *row)
{
    if (!row->argument)
        return VALUE_NONE;
    if (same_text(row->argument, "DIR"))
        return VALUE_DIRECTORY;
    static const char *const files[] = {"FILE", "OUT", "PATH", "OLD"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (starts_with(row->argument, files[i]))
            return VALUE_FILE;
    return VALUE_OTHER;
}

// The opposite is offered where it does something by default.
static bool offers_opposite(const struct option_row *row)
{
    return row->kind == OPTION_KIND_TRISTATE ||
           (row->kind == OPTION_KIND_BOOLEAN && strstr(row->help, "(default"));
}

// Within single quotes. `specials` get a backslash, and `quote` stands for a quote.
static void put_quoted(FILE *out, const char *text, const char *specials, const char *quote)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs(quote, out);
        else
            fprintf(out, "%s%c", strchr(specials, *text) ? "\\" : "", *text);
    }
}

static void put_command_names(FILE *out)
{
    for_each_command (command)
        fprintf(out, " %s", command->name);
    for (const char *const *name = perf_commands; *name; name++)
        if (!command_find(*name))
            fprintf(out, " %s", *name);
}

static void put_bash_list(FILE *out, const char *name, const struct option_group *groups,
                          enum value value)
{
    fprintf(out, "        %s='", name);
    for_each_shown_row (row, groups) {
        if (value != VALUE_NONE && (value_of(row) != value || row->if_omitted))
            continue;
        fprintf(out, " --%s", row->name);
        if (value == VALUE_NONE && offers_opposite(row))
            fprintf(out, " --no-%s", row->name);
        if (value != VALUE_NONE && row->letter)
            fprintf(out, " -%c", row->letter);
    }
    fputs(" '\n", out);
}

static void put_bash_case(FILE *out, const char *pattern, const struct option_group *groups)
{
    fprintf(out, "    %s)\n", pattern);
    put_bash_list(out, "flags", groups, VALUE_NONE);
    put_bash_list(out, "directories", groups, VALUE_DIRECTORY);
    put_bash_list(out, "others", groups, VALUE_OTHER);
    fputs("        ;;\n", out);
}

void write_bash(FILE *out)
{
    fputs("# shellcheck shell=bash\n"
          "_perflite() {\n"
          "    local word=$2 before=$3 command='' flags='' directories='' others='' i\n"
          "    [[ $word == = ]] && word=''\n"
          "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    for ((i = COMP_CWORD - 1; i > 0; i--)); do\n"
          "        [[ ${COMP_WORDS[i]} == [-=]* || ${COMP_WORDS[i - 1]} =~ ^(=|--buildid-dir)$ ]] "
          "||\n"
          "            command=${COMP_WORDS[i]}\n"
          "    done\n"
          "    case $command in\n",
          out);
    put_bash_case(out, "''", global_option_groups);
    for_each_command (command)
        put_bash_case(out, command->name, command_options(command).groups);
    fputs("    esac\n"
          "    COMPREPLY=()\n"
          "    if [[ $directories == *\" $before \"* ]]; then\n"
          "        compopt +o default -o dirnames 2>/dev/null\n"
          "    elif [[ $others == *\" $before \"* ]]; then\n"
          "        compopt +o default 2>/dev/null\n"
          "    elif [[ $word == -* ]]; then\n"
          "        mapfile -t COMPREPLY < <(compgen -W \"$flags\" -- \"$word\")\n"
          "    elif [[ -z $command || $command == help ]]; then\n"
          "        mapfile -t COMPREPLY < <(compgen -W '",
          out);
    put_command_names(out);
    fputs("' -- \"$word\")\n    fi\n}\ncomplete -o default -F _perflite perflite\n", out);
}

static void put_zsh_flag(FILE *out, const struct option_row *row, const char *prefix,
                         const char *name, const char *joint)
{
    static const char *const actions[] = {
        [VALUE_FILE] = "_files", [VALUE_DIRECTORY] = "_files -/", [VALUE_OTHER] = " "};
    fprintf(out, " \\\n        '*%s%s%s[", prefix, name, row->argument ? joint : "");
    put_quoted(out, same_text(prefix, "--no-") ? "Turn it off" : row->help, "[]\\:", "'\\''");
    fputc(']', out);
    if (row->argument) {
        fputs(row->if_omitted ? "::" : ":", out);
        put_quoted(out, row->argument, ":", "'\\''");
        fprintf(out, ":%s", actions[value_of(row)]);
    }
    fputc('\'', out);
}

static void put_zsh_flags(FILE *out, const struct option_group *groups)
{
    for_each_shown_row (row, groups) {
        if (is_shadowed(groups, row))
            continue;
        put_zsh_flag(out, row, "--", row->name, row->if_omitted ? "=-" : "=");
        if (offers_opposite(row))
            put_zsh_flag(out, row, "--no-", row->name, "");
        if (row->letter)
            put_zsh_flag(out, row, "-", (char[]){row->letter, '\0'}, row->if_omitted ? "-" : "+");
    }
}

void write_zsh(FILE *out)
{
    fputs("#compdef perflite\n\n_perflite_commands() {\n    local -a known=(\n", out);
    for_each_command (command) {
        fprintf(out, "        '%s:", command->name);
        put_quoted(out, command->summary, "", "'\\''");
        fputs("'\n", out);
    }
    for (const char *const *name = perf_commands; *name; name++)
        if (!command_find(*name))
            fprintf(out, "        '%s:Passed on to perf'\n", *name);
    fputs("    )\n    _describe command known\n}\n\n"
          "local curcontext=$curcontext state line\n_arguments -C",
          out);
    put_zsh_flags(out, global_option_groups);
    fputs(" \\\n        '1: :_perflite_commands' '*:: :->arguments' && return\n"
          "[[ $state == arguments ]] && case $words[1] in\n",
          out);
    for_each_command (command) {
        fprintf(out, "%s)\n    _arguments -s", command->name);
        put_zsh_flags(out, command_options(command).groups);
        if (command->most_operands)
            fprintf(out, " \\\n        '*: :%s'",
                    command == &help_command ? "_perflite_commands" : "_files");
        fputs("\n    ;;\n", out);
    }
    fputs("*)\n    _files\n    ;;\nesac\n", out);
}

static void put_fish_description(FILE *out, const char *text)
{
    fputs(" -d '", out);
    put_quoted(out, text, "\\", "\\'");
    fputs("'\n", out);
}

static void put_fish_flags(FILE *out, const char *command, const struct option_group *groups)
{
    static const char *const actions[] = {
        [VALUE_NONE] = "",
        [VALUE_FILE] = " -r -F",
        [VALUE_DIRECTORY] = " -x -a '(__fish_complete_directories)'",
        [VALUE_OTHER] = " -x",
    };
    for_each_shown_row (row, groups) {
        if (is_shadowed(groups, row))
            continue;
        fprintf(out, "complete -c perflite -n '__perflite_in %s' -l %s%s", command, row->name,
                row->if_omitted ? "" : actions[value_of(row)]);
        if (row->letter)
            fprintf(out, " -s %c", row->letter);
        put_fish_description(out, row->help);
        if (offers_opposite(row))
            fprintf(out, "complete -c perflite -n '__perflite_in %s' -l no-%s\n", command,
                    row->name);
    }
}

void write_fish(FILE *out)
{
    fputs(
        "# Whether the command typed so far is this one; with no argument, whether there is none.\n"
        "function __perflite_in\n"
        "    set -l words (commandline -opc)[2..]\n"
        "    while string match -q -- '-*' \"$words[1]\"\n"
        "        test $words[1] = --buildid-dir; and set -e words[1]\n"
        "        set -e words[1]\n"
        "    end\n"
        "    test \"$words[1]\" = \"$argv\"\n"
        "end\n",
        out);
    const char *offer = "complete -c perflite -n '__perflite_in; or __perflite_in help' -f -a";
    for_each_command (command) {
        fprintf(out, "%s %s", offer, command->name);
        put_fish_description(out, command->summary);
    }
    for (const char *const *name = perf_commands; *name; name++)
        if (!command_find(*name))
            fprintf(out, "%s %s -d 'Passed on to perf'\n", offer, *name);
    put_fish_flags(out, "", global_option_groups);
    for_each_command (command)
        put_fish_flags(out, command->name, command_options(command).groups);
}
