#include "tools/push/settings.h"

#include "lib/base/config_file.h"
#include "lib/base/text.h"
#include "tools/cli/debug_servers.h"
#include "tools/cli/reading.h"

#define BATCH_MAX_BYTES GIB

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Sends the selected samples of sealed epochs to ClickHouse, with their names and\n"
               "stacks. It resumes where the last push ended, and each sample counts once.\n"
               "Say what to send with an image, --app, --unit or the like, or --all.",
    .example = "everprof push --clickhouse http://localhost:8123 --app nginx\n"
               "everprof push --clickhouse https://db.example.com:8443 --credentials login --all",
};

/* There are none of processes, threads or CPUs, which would keep a part of a row, nor of functions,
 * whose names may come later. */
static const struct {
    Selector selector;
    bool designates;
    const char *value, *help;
} selectors[] = {
    {SELECT_IMAGE, true, "GLOB", "Send code in this file, by path or base name"},
    {SELECT_IMAGE_ID, true, "PREFIX", "Send this build"},
    {SELECT_APP, true, "GLOB", "Send this program, with libraries and kernel"},
    {SELECT_CGROUP, true, "GLOB", "Send this cgroup and those below it"},
    {SELECT_UNIT, true, "GLOB", "Send this systemd unit"},
    {SELECT_CONTAINER, true, "PREFIX", "Send the container with this id"},
    {SELECT_JOB, true, "GLOB", "Send this batch or MPI job"},
    {SELECT_RANK, false, "LIST", "Of those, only these ranks"},
    {SELECT_EVENT, false, "GLOB", "Of those, only this event"},
    {SELECT_HOST, false, "GLOB", "Of those, only this host"},
    {SELECT_EXCLUDE_IMAGE, false, "GLOB", "Leave out code in this file"},
};

void push_settings_clear(PushSettings *settings) {
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        filter_free(settings->filters[selector]);
        g_strfreev(settings->patterns[selector]);
    }
    g_strfreev(settings->debug_dirs);
    g_strfreev(settings->stores);
    char *strings[] = {settings->state,    settings->selection,   settings->url,
                       settings->database, settings->credentials, settings->ca_file,
                       settings->timeout,  settings->config,      settings->batch_size,
                       settings->since,    settings->until};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        g_free(strings[i]);
}

static gboolean refuse_secret(const char *flag, G_GNUC_UNUSED const char *value,
                              G_GNUC_UNUSED void *data, GError **error) {
    return FAIL(error, ERROR_USAGE,
                "there is no %s; put USER:PASSWORD in a file, and name it with --credentials",
                flag);
}

/* The options that the file may set too, and those of them that the command line has set. */
typedef struct {
    const GOptionEntry *entries;
    GPtrArray *overridden;
} Keywords;

static bool is_set(const GOptionEntry *entry) {
    return entry->arg == G_OPTION_ARG_NONE ? *(gboolean *)entry->arg_data
                                           : *(void **)entry->arg_data != NULL;
}

static bool take_setting(const char *key, const char *value, void *data, GError **error) {
    const Keywords *keywords = data;
    const GOptionEntry *entry = keywords->entries;
    while (entry->long_name && g_ascii_strcasecmp(entry->long_name, key) != 0)
        entry++;
    /* The key is not repeated, since a line of credentials would parse as one. */
    if (!entry->long_name)
        return FAIL(error, ERROR_USAGE,
                    "there is no such key; everprof(1) lists them under push, and credentials go "
                    "in a file of their own");
    if (g_ptr_array_find(keywords->overridden, entry, NULL))
        return true;
    if (!*value)
        return FAIL(error, ERROR_USAGE, "%s needs a value", entry->long_name);
    if (entry->arg == G_OPTION_ARG_STRING_ARRAY) {
        cli_append(entry->arg_data, value);
    } else if (entry->arg == G_OPTION_ARG_NONE) {
        bool on;
        if (!switch_parse(value, &on, error))
            return false;
        *(gboolean *)entry->arg_data = on;
    } else if (is_set(entry)) {
        return FAIL(error, ERROR_USAGE, "%s is set twice; keep one", entry->long_name);
    } else {
        *(char **)entry->arg_data = g_strdup(value);
    }
    return true;
}

static bool read_config(const char *path, const GOptionEntry *entries, GError **error) {
    g_autoptr(GPtrArray) overridden = g_ptr_array_new();
    for (const GOptionEntry *entry = entries; entry->long_name; entry++)
        if (is_set(entry))
            g_ptr_array_add(overridden, (void *)entry);
    return config_file_read(path, take_setting, &(Keywords){entries, overridden}, error);
}

static bool take_images(PushSettings *settings, char **arguments, GError **error) {
    for (; *arguments; arguments++) {
        if (strstr(*arguments, "://"))
            return FAIL(error, ERROR_USAGE,
                        "a bare argument names an image; give the URL with --clickhouse");
        cli_append(&settings->patterns[SELECT_IMAGE], *arguments);
    }
    return true;
}

#define TEXT(name, field, help, value) \
    { name, 0, 0, G_OPTION_ARG_STRING, &settings->field, help, value }
#define SECRET(name) \
    { name, 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_CALLBACK, refuse_secret, NULL, NULL }

static bool read_options(PushSettings *settings, int argc, char **argv, GError **error) {
    const GOptionEntry general[] = {
        TEXT("clickhouse", url, "The server's HTTP or HTTPS interface", "URL"),
        TEXT("database", database, "Where the tables are; by default everprof", "NAME"),
        TEXT("ca-file", ca_file, "Trust these authorities, not the system's", "FILE"),
        TEXT("timeout", timeout, "Give up a request after this long; by default 2m", "TIME"),
        TEXT("batch-size", batch_size, "Rows in a request, uncompressed; by default 16M", "SIZE"),
        {"store", 0, 0, G_OPTION_ARG_STRING_ARRAY, &settings->stores,
         "Read this store; several are sent in turn", "PATH"},
        {"debug-dir", 0, 0, G_OPTION_ARG_STRING_ARRAY, &settings->debug_dirs,
         "Look here first for debug files", "FOLDER"},
        {"waits", 0, 0, G_OPTION_ARG_NONE, &settings->waits, "Send waits in place of CPU samples",
         NULL},
        {"with-waits", 0, 0, G_OPTION_ARG_NONE, &settings->with_waits, "Send both", NULL},
        {"all", 0, 0, G_OPTION_ARG_NONE, &settings->all, "Send every image", NULL}};
    GOptionEntry keywords[G_N_ELEMENTS(general) + G_N_ELEMENTS(selectors) + 1] = {0};
    memcpy(keywords, general, sizeof general);
    for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++)
        keywords[G_N_ELEMENTS(general) + i] =
            (GOptionEntry){.long_name = selector_flag(selectors[i].selector),
                           .arg = G_OPTION_ARG_STRING_ARRAY,
                           .arg_data = &settings->patterns[selectors[i].selector],
                           .description = selectors[i].help,
                           .arg_description = selectors[i].value};
    const GOptionEntry flags[] = {
        TEXT("since", since, "Only the epochs that end after this time", "TIME"),
        TEXT("until", until, "Only those that start before this time", "TIME"),
        {"again", 0, 0, G_OPTION_ARG_NONE, &settings->again,
         "Also what was sent before, with today's names", NULL},
        TEXT("credentials", credentials, "Log in with the USER:PASSWORD in this file", "FILE"),
        TEXT("state", state, "Keep track here; by default ~/.local/state/everprof-push", "FOLDER"),
        TEXT("config", config, "Take the server and the selection from this file", "FILE"),
        NO_DEBUGINFOD_OPTION,
        SECRET("user"),
        SECRET("password"),
        G_OPTION_ENTRY_NULL};
    return cli_parse_tables(&usage, (const GOptionEntry *const[]){keywords, flags, NULL}, &argc,
                            argv, error) &&
           take_images(settings, argv + 1, error) &&
           (!settings->config || read_config(settings->config, keywords, error));
}

static bool settle_selection(PushSettings *settings, GError **error) {
    g_autoptr(GString) flags = g_string_new(NULL);
    bool designated = false;
    for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++) {
        Selector selector = selectors[i].selector;
        const char *const *patterns = (const char *const *)settings->patterns[selector];
        if (!patterns)
            continue;
        if (!(settings->filters[selector] = filter_new(selector, patterns, error)))
            return false;
        designated |= selectors[i].designates;
        for (; *patterns; patterns++) {
            g_autofree char *quoted = g_shell_quote(*patterns);
            g_string_append_printf(flags, " --%s %s", selector_flag(selector), quoted);
        }
    }
    filters_combine(settings->filters);
    if (!designated && !settings->all)
        return settings->config
                   ? FAIL(error, ERROR_USAGE,
                          "say what to send in %s: set image, app or unit, or `all = yes`",
                          settings->config)
                   : FAIL(error, ERROR_USAGE,
                          "say what to send: name an image, or give --app, --unit or --all");
    if (!designated)
        g_string_prepend(flags, " --all");
    if (settings->waits || settings->with_waits)
        g_string_append(flags, settings->with_waits ? " --with-waits" : " --waits");
    settings->selection = text_printable(flags->str + 1);
    return time_range_parse(settings->since, settings->until,
                            g_get_real_time() * (int64_t)NS_PER_US, &settings->range, error);
}

static bool settle_server(PushSettings *settings, GError **error) {
    if (!settings->url)
        return settings->config
                   ? FAIL(error, ERROR_USAGE, "say where to send in %s: set `clickhouse = URL`",
                          settings->config)
                   : FAIL(error, ERROR_USAGE, "say where to send with --clickhouse URL");
    settings->server = (ClickHouseOptions){.url = settings->url,
                                           .database = settings->database ?: "everprof",
                                           .credentials = settings->credentials,
                                           .ca_file = settings->ca_file,
                                           .stores_repeats = settings->again};
    if (!duration_parse(settings->timeout ?: "2m", &settings->server.timeout_ns, error)) {
        g_prefix_error(error, "--timeout: ");
        return false;
    }
    if (settings->server.timeout_ns == 0)
        return FAIL(error, ERROR_USAGE, "--timeout takes a time, such as 30s or 5m, not '%s'",
                    settings->timeout);
    return (size_parse(settings->batch_size ?: "16M", &settings->batch_bytes, NULL) &&
            settings->batch_bytes > 0 && settings->batch_bytes <= BATCH_MAX_BYTES) ||
           FAIL(error, ERROR_USAGE, "--batch-size takes a size up to 1G, such as 4M, not '%s'",
                settings->batch_size);
}

static char *default_state_folder(void) {
    const char *chosen = g_getenv("XDG_STATE_HOME");
    return chosen && *chosen
               ? g_build_filename(chosen, "everprof-push", NULL)
               : g_build_filename(g_get_home_dir(), ".local/state/everprof-push", NULL);
}

bool push_settings_parse(PushSettings *settings, int argc, char **argv, GError **error) {
    if (!read_options(settings, argc, argv, error) || !settle_server(settings, error) ||
        !settle_selection(settings, error))
        return false;
    reading_check_debug_dirs(settings->debug_dirs);
    debug_servers_show_progress(true);
    settings->names.debug_dirs = (const char *const *)settings->debug_dirs;
    if (!settings->state)
        settings->state = default_state_folder();
    if (!path_check_expanded(settings->state, error))
        return false;
    const char *store = settings->stores ? NULL : reading_default_store(error);
    if (store)
        cli_append(&settings->stores, store);
    return settings->stores != NULL;
}
