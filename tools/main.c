/* everprof: finds the command and runs it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/nearest.h"
#include "tools/cli/cli.h"
#include "tools/cli/commands.h"
#include "tools/oprofile/commands.h"

typedef struct {
    const char *name; /* NULL for a heading */
    const char *summary;
    /* A command has one of these two. */
    bool (*run)(int argc, char **argv, GError **error);
    int (*main)(int argc, char **argv);
} Command;

static const Command commands[] = {
    {.summary = "Read a profile"},
    {"summary", "what happened, and where to look closer; start here", .run = command_summary},
    {"report", "where the samples fell, by function, line, unit and more", .run = command_report},
    {"top", "the same, live", .run = command_top},
    {"stat", "exact counts, instructions per cycle and miss rates", .run = command_stat},
    {"browse", "a timeline and a flame graph of any range, in a browser", .main = command_browse},
    {"diff", "what changed, and whether it is more than noise", .main = command_diff},
    {"cluster", "which processes, threads or hosts differ from the rest, and how",
     .run = command_cluster},
    {"annotate", "the samples beside source lines or instructions", .run = command_annotate},
    {"xml", "the profile of some images as XML", .run = command_xml},
    {"export", "the profile for flame graphs, pprof and other tools", .run = command_export},
    {"list", "the epochs, saved ranges and images of a store", .run = command_list},
    {"check", "verify a store or an archive", .main = command_check},
    {"archive", "write a selection and its names as one file", .run = command_archive},
    {"push", "send sealed epochs to ClickHouse", .main = command_push},

    {.summary = "Collect, and control the daemon"},
    {"record", "profile one command, or the machine for a while, with no set-up",
     .main = command_record},
    {"status", "what the daemon is doing, and what it costs", .main = command_status},
    {"start", "turn sampling on", .main = command_start},
    {"stop", "turn sampling off", .main = command_stop},
    {"dump", "put every sample so far on disk", .main = command_dump},
    {"rotate", "seal the epoch", .main = command_rotate},
    {"reload", "reread the configuration", .main = command_reload},
    {"save", "keep a range of time from thinning and removal", .main = command_save},
    {"forget", "give up a saved range", .main = command_forget},
    {"reset", "erase what is not saved", .main = command_reset},
    {"shutdown", "end the daemon", .main = command_shutdown},

    {.summary = "Ask about this machine"},
    {"events", "what this CPU can count", .main = command_events},
    {"doctor", "what on this host will limit the profile, and the remedy", .main = command_doctor},
};

/* These also run under their own names, through links. */
static const Command oprofile_commands[] = {
    {"opreport", .run = command_opreport},
    {"opannotate", .run = command_opannotate},
    {"opcontrol", .main = command_opcontrol},
};

static const Command *find_oprofile_command(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(oprofile_commands); i++)
        if (g_str_equal(oprofile_commands[i].name, name))
            return &oprofile_commands[i];
    return NULL;
}

static void print_help(FILE *out) {
    fputs("Usage: everprof COMMAND [OPTION...]\n\n"
          "A continuous, system-wide sampling profiler.\n",
          out);
    for (const Command *command = commands; command < commands + G_N_ELEMENTS(commands); command++)
        if (command->name)
            fprintf(out, "  %-10s %s\n", command->name, command->summary);
        else
            fprintf(out, "\n%s:\n", command->summary);
    fputs("\nScripts for OProfile can keep their opreport, opannotate and opcontrol.\n"
          "\nExamples:\n"
          "  everprof summary\n"
          "  everprof record -- make && everprof report\n"
          "  everprof report --since 10m --by unit,symbol\n\n"
          "`everprof help COMMAND` gives a command's options.\n",
          out);
}

static int call(const Command *command, int argc, char **argv) {
    if (command->main)
        return command->main(argc, argv);
    g_autoptr(GError) error = NULL;
    return command->run(argc, argv, &error) ? EXIT_SUCCESS : cli_fail(error);
}

static int run_command(int argc, char **argv) {
    const Command *oprofile = find_oprofile_command(argv[0]);
    if (oprofile)
        return call(oprofile, argc, argv);
    const char *nearest = NULL;
    size_t least = 3;
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        const char *name = commands[i].name;
        if (name && g_str_equal(name, argv[0]))
            return call(&commands[i], argc, argv);
        if (name && name_distance(argv[0], name) < least) {
            least = name_distance(argv[0], name);
            nearest = name;
        }
    }
    static const char *const meant[][2] = {{"flamegraph", "export -o profile.html"},
                                           {"flame", "export -o profile.html"},
                                           {"html", "export -o profile.html"},
                                           {"script", "export --format folded"},
                                           {"ps", "report --by process"},
                                           {"offcpu", "report --waits"},
                                           {"waits", "report --waits"}};
    for (size_t i = 0; i < G_N_ELEMENTS(meant); i++)
        nearest = g_str_equal(argv[0], meant[i][0]) ? meant[i][1] : nearest;
    if (nearest)
        cli_notice("there is no command '%s'; did you mean '%s'?", argv[0], nearest);
    else if (argv[0][0] == '-')
        cli_notice("a command must come before '%s'; `everprof --help` lists them", argv[0]);
    else
        cli_notice("there is no command '%s'; `everprof --help` lists them", argv[0]);
    return EXIT_USAGE;
}

static bool asks_for_help(const char *word) {
    return g_strv_contains((const char *[]){"help", "--help", "-h", NULL}, word);
}

static int run(int argc, char **argv) {
    if (find_oprofile_command(program_invocation_short_name)) {
        argv[0] = program_invocation_short_name;
        return run_command(argc, argv);
    }
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (g_strv_contains((const char *[]){"version", "--version", "-V", NULL}, argv[1])) {
        puts("everprof " EVERPROF_VERSION);
        return EXIT_SUCCESS;
    }
    if (!asks_for_help(argv[1]))
        return run_command(argc - 1, argv + 1);
    if (argc > 2 && !asks_for_help(argv[2]))
        return run_command(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    print_help(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    cli_command_line = g_strdupv(argv);
    return cli_finish(run(argc, argv));
}
