/* everprof doctor: what on this host will limit the profile, and the remedy. */
#include <fcntl.h>
#include <stdlib.h>

#include "lib/base/files.h"
#include "lib/base/units.h"
#include "lib/format/layout.h"
#include "lib/query/query.h"
#include "tools/cli/commands.h"
#include "tools/cli/debug_servers.h"
#include "tools/cli/reading.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/counters.h"

#define EXAMINED_NS (3600 * (int64_t)NS_PER_SECOND)

static const Usage usage = {
    .summary = "Says what on this host will limit the profile, and the remedy.\n"
               "Exits 1 only if sampling cannot work, the store is unusable or a counter is wrong.",
    .example = "sudo everprof doctor\neverprof doctor --counters\neverprof doctor --store "
               "everprof.data --format json",
};

static const struct {
    const char *name;
    Check *run;
} checks[] = {
    {"privilege", check_privilege}, {"pmu", check_pmu},         {"kallsyms", check_kallsyms},
    {"helper", check_helper},       {"limits", check_limits},   {"daemon", check_daemon},
    {"store", check_store},         {"symbols", check_symbols},
};

static void patient_clear(Patient *patient) {
    g_clear_error(&patient->status_error);
    g_clear_error(&patient->store_error);
    profile_free(patient->profile);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Patient, patient_clear)

static bool is_yet_to_be_made(const char *path, const GError *error) {
    auto_fd int fd = folder_open(AT_FDCWD, path);
    return fd < 0 ? error_is(error, ERROR_NOT_FOUND) : layout_is_blank(fd);
}

/* The store's last hour, not the clock's: a recording may be days old. */
static void read_store(Patient *patient) {
    g_autoptr(Store) store = store_open(patient->store, &patient->store_error);
    if (!store) {
        if (is_yet_to_be_made(patient->store, patient->store_error))
            g_clear_error(&patient->store_error);
        return;
    }
    const GPtrArray *parts = store->parts;
    int64_t end_ns = parts->len ? part_summary(parts->pdata[parts->len - 1])->last_start_ns : 0;
    Query query = {
        .selection = {.stores = (const char *[]){patient->store, NULL},
                      .range = {MAX(end_ns, 0) - EXAMINED_NS, TIME_LATEST}},
        .keys = {.at = {KEY_IMAGE, KEY_SYMBOL}, .n = 2},
        .functions_as_symbols = true,
        .names = *patient->names,
        .shown.percent = 1,
    };
    debug_servers_show_progress(true);
    patient->profile = query_run(&query, &patient->store_error);
}

static int conclude(const Findings *findings, bool as_json) {
    (as_json ? findings_write_json : findings_write_text)(findings, stdout);
    return findings_worst(findings) == LEVEL_ERROR ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_doctor(int argc, char **argv) {
    g_autofree char *store = NULL, *format = NULL;
    g_auto(GStrv) debug_dirs = NULL;
    gboolean tests_counters = FALSE;
    const GOptionEntry entries[] = {
        {"counters", 0, 0, G_OPTION_ARG_NONE, &tests_counters,
         "Test the counters on known loops, and nothing else", NULL},
        {"store", 0, 0, G_OPTION_ARG_STRING, &store, "The store to check (the one report reads)",
         "PATH"},
        {"debug-dir", 0, 0, G_OPTION_ARG_STRING_ARRAY, &debug_dirs,
         "Look here first for debug files", "FOLDER"},
        NO_DEBUGINFOD_OPTION,
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text or json", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    g_auto(DaemonLink) link = {0};
    g_autoptr(GError) error = NULL;
    if (!daemon_link_parse(&link, &usage, entries, argc, argv, &error))
        return cli_fail(error);
    int as_json = cli_choice("--format", format, (const char *[]){"text", "json", NULL}, &error);
    if (as_json < 0)
        return cli_fail(error);

    g_auto(Findings) findings = findings_new();
    if (tests_counters) {
        findings.check = "counters";
        counters_check(&findings);
        return conclude(&findings, as_json);
    }

    g_auto(Patient) patient = {
        .access = access_probe(),
        .store = store ?: reading_default_path(),
        .names = &(NameOptions){.debug_dirs = (const char *const *)debug_dirs},
    };
    auto_json json_object *reply = daemon_call(&link, "Status", NULL, &patient.status_error);
    if (error_is(patient.status_error, ERROR_USAGE))
        return cli_fail(patient.status_error);
    patient.status = json_object_object_get(reply, "status") ?: reply;
    read_store(&patient);

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        findings.check = checks[i].name;
        checks[i].run(&patient, &findings);
    }
    return conclude(&findings, as_json);
}
