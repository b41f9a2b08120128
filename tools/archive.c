/* everprof archive: the selection and its names, as one file. */
#include <inttypes.h>
#include <unistd.h>

#include "lib/archiving/archiving.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Writes the selected samples, with their stacks, names and source lines, as one\n"
               "file that --store reads on any machine. Given several stores or archives, it\n"
               "merges them.",
    .example = "everprof archive --since 1h -o %h.epa\n"
               "everprof archive /opt/bin/solver --binaries -o solver.epa\n"
               "everprof archive --store hosts/ -o fleet.epa",
};

static bool parse(Reading *reading, ArchiveOptions *options, int argc, char **argv,
                  GError **error) {
    gboolean binaries = FALSE, no_lines = FALSE, no_stacks = FALSE;
    const GOptionEntry entries[] = {{"binaries", 0, 0, G_OPTION_ARG_NONE, &binaries,
                                     "Add the images themselves, for instructions and loops", NULL},
                                    {"no-lines", 0, 0, G_OPTION_ARG_NONE, &no_lines,
                                     "Leave out source lines and inlined functions", NULL},
                                    {"no-stacks", 0, 0, G_OPTION_ARG_NONE, &no_stacks,
                                     "Leave out call stacks, and the images that are only in them",
                                     NULL},
                                    G_OPTION_ENTRY_NULL};
    if (!reading_parse(reading, &usage, entries, argc, argv, error))
        return false;
    *options = (ArchiveOptions){binaries, no_lines, no_stacks};
    reading->query.images_only = true;
    return reading->output_pattern ||
           FAIL(error, ERROR_USAGE, "name the archive with -o FILE, or give -o - for a pipe");
}

static void tell(const Reading *reading, const ArchiveOptions *options,
                 const ArchiveTotals *totals) {
    g_autofree char *size = size_format(totals->bytes);
    g_autofree char *binaries =
        options->with_binaries ? g_strdup_printf(", binaries %u", totals->binaries) : g_strdup("");
    cli_notice("wrote %s (%s): samples %" PRIu64 ", images %u%s",
               reading->output.path ?: "the archive", size, totals->samples, totals->images,
               binaries);
    char **const *patterns = reading->patterns;
    if (totals->calling_images &&
        (patterns[SELECT_IMAGE] || patterns[SELECT_IMAGE_ID] || patterns[SELECT_EXCLUDE_IMAGE]))
        cli_notice("its stacks name the calling functions in other images (%u); --no-stacks leaves "
                   "them out",
                   totals->calling_images);
    if (totals->missing_binaries)
        cli_notice("some images (%u) go without their binaries, since no copy was kept and the "
                   "file has changed or gone; put those builds in a folder given with --debug-dir",
                   totals->missing_binaries);
}

static bool attempt(Reading *reading, const ArchiveOptions *options, GError **error) {
    if (!reading_run(reading, error) || !reading_open_output(reading, error))
        return false;
    if (isatty(fileno(reading->output.stream)))
        return FAIL(error, ERROR_USAGE, "an archive is no text for a terminal; give -o FILE");
    ArchiveTotals totals;
    guint n_shown = reading->profile->warnings->len;
    Query query = reading_begin_progress(reading);
    bool written =
        archive_write(&query, reading->profile, options, reading->output.stream, &totals, error);
    reading_end_progress(reading);
    reading_show_warnings(reading, n_shown);
    if (!written || !output_finish(&reading->output, error))
        return false;
    /* A failure of stdout is reported on the way out. */
    if (fflush(stdout) == 0 && !ferror(stdout))
        tell(reading, options, &totals);
    return true;
}

bool command_archive(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    ArchiveOptions options;
    if (!parse(&reading, &options, argc, argv, error))
        return false;
    /* Retention may remove an epoch meanwhile. What went into a pipe cannot be taken back. */
    for (Retry retry = {0}; !attempt(&reading, &options, &retry.failure);) {
        if (!reading.output.name) {
            g_propagate_error(error, retry.failure);
            return false;
        }
        if (!retry_if_changed(&retry, error))
            return false;
        g_clear_pointer(&reading.profile, profile_free);
        output_clear(&reading.output);
        reading.output = (Output)OUTPUT_INIT;
    }
    return true;
}
