#include "daemon/config/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/config/filter.h"
#include "kernel-interface/events/events.h"
#include "lib/base/config_file.h"
#include "lib/base/nearest.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

#define SYSTEM_CONFIG "/etc/everprof/everprof.conf"
#define WAITS_HZ_MAX 1000
#define GLOBS_MAX 256
#define RUNTIME_CHOICES "all, none, or some of python,ruby,php,java,node"

typedef enum {
    FILE_AND_FLAG,
    FLAG_ONLY,
    FLAG_FOR_RECORD, /* not in --help */
} Place;

typedef struct Key Key;
typedef bool Setter(const Key *key, const char *value, void *field, GError **error);

struct Key {
    const char *name;
    const char *placeholder; /* NULL for yes or no */
    Setter *set;
    size_t offset;
    const char *initial, *least, *most; /* as a user would write them */
    const char *help;
    const char *variable;
    Place place;
};

static bool set_path(const Key *key G_GNUC_UNUSED, const char *value, void *field, GError **error) {
    if (!*value)
        return FAIL(error, ERROR_USAGE, "the path is empty");
    if (!path_check_expanded(value, error))
        return false;
    g_free(*(char **)field);
    *(char **)field = g_strdup(value);
    return true;
}

static bool set_switch(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                       GError **error) {
    return switch_parse(value, field, error);
}

static bool set_in_range(const Key *key, bool (*parse)(const char *, uint64_t *, GError **),
                         const char *value, uint64_t *field, GError **error) {
    uint64_t least, most;
    if (!parse(value, field, error) || !parse(key->least, &least, error) ||
        !parse(key->most, &most, error))
        return false;
    return (*field >= least && *field <= most) ||
           FAIL(error, ERROR_USAGE, "'%.40s' is out of range; give from %s to %s", value,
                key->least, key->most);
}

static bool set_size(const Key *key, const char *value, void *field, GError **error) {
    return set_in_range(key, size_parse, value, field, error);
}

static bool set_stack_size(const Key *key, const char *value, void *field, GError **error) {
    *(uint64_t *)field = 0;
    return g_ascii_strcasecmp(value, "auto") == 0 || set_size(key, value, field, error);
}

static bool set_duration(const Key *key, const char *value, void *field, GError **error) {
    return set_in_range(key, duration_parse, value, field, error);
}

/* `max-age = 30` is far likelier to mean days than seconds, and a wrong guess deletes data. */
static bool set_age(const Key *key, const char *value, void *field, GError **error) {
    if (*value && !value[strspn(value, "0123456789. ")])
        return FAIL(error, ERROR_USAGE, "'%.40s' needs a unit, as in 12h or 30d", value);
    return set_duration(key, value, field, error);
}

static bool set_rate(const Key *key G_GNUC_UNUSED, const char *value, void *field, GError **error) {
    return rate_parse(value, field, error);
}

static bool set_waits(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                      GError **error) {
    guint64 number;
    if (g_str_has_prefix(value, "--"))
        return FAIL(error, ERROR_USAGE,
                    "here it takes a number of looks a second; waits are sampled without it, and "
                    "`everprof report --waits` reads them");
    if (!g_ascii_string_to_unsigned(value, 10, 0, WAITS_HZ_MAX, &number, NULL))
        return FAIL(error, ERROR_USAGE,
                    "'%.40s' is no number of looks a second; give from 1 to %d, or 0 for none",
                    value, WAITS_HZ_MAX);
    *(uint32_t *)field = (uint32_t)number;
    return true;
}

static bool set_runtimes(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                         GError **error) {
    g_auto(GStrv) names = g_strsplit_set(value, ", \t", -1);
    RuntimeSet set = 0;
    bool has_name = false;
    for (char **name = names; *name; name++) {
        RuntimeKind kind = RUNTIME_NONE;
        while (kind < N_RUNTIME_KINDS && g_ascii_strcasecmp(*name, runtime_kind_name(kind)) != 0)
            kind++;
        has_name |= **name != '\0';
        if (kind < N_RUNTIME_KINDS)
            set |= 1U << kind;
        else if (g_ascii_strcasecmp(*name, "all") == 0)
            set |= RUNTIMES_ALL;
        else if (**name)
            return FAIL(error, ERROR_USAGE, "'%.40s' is no runtime; use " RUNTIME_CHOICES, *name);
    }
    if (!has_name || (runtime_set_has(set, RUNTIME_NONE) && (set & RUNTIMES_ALL)))
        return FAIL(error, ERROR_USAGE, "use " RUNTIME_CHOICES);
    *(RuntimeSet *)field = set & RUNTIMES_ALL;
    return true;
}

/* For a field that is an enum whose values are the places of their names. */
static bool set_choice(const char *const *names, size_t n, const char *value, unsigned *field) {
    for (unsigned i = 0; i < n; i++) {
        if (g_ascii_strcasecmp(value, names[i]) == 0) {
            *field = i;
            return true;
        }
    }
    return false;
}

static bool set_arguments(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                          GError **error) {
    static const char *const names[] = {
        [ARGUMENTS_NONE] = "none", [ARGUMENTS_SCRIPT] = "script", [ARGUMENTS_ALL] = "all"};
    return set_choice(names, G_N_ELEMENTS(names), value, field) ||
           FAIL(error, ERROR_USAGE, "'%.40s' is not one of none, script and all", value);
}

static bool set_stacks(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                       GError **error) {
    static const char *const names[] = {
        [STACKS_NONE] = "none", [STACKS_FRAME_POINTERS] = "fp", [STACKS_UNWIND] = "unwind"};
    return set_choice(names, G_N_ELEMENTS(names), value, field) ||
           FAIL(error, ERROR_USAGE, "'%.40s' is no way to get stacks; use unwind, fp or none",
                value);
}

static bool add_event(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                      GError **error) {
    return event_request_parse(value, *(GArray **)field, error);
}

static bool add_count(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                      GError **error) {
    Config *config = field;
    config->names_counts = true;
    if (g_ascii_strcasecmp(value, "none") == 0) {
        g_array_set_size(config->counts, 0);
        return true;
    }
    if (!event_request_parse(value, config->counts, error))
        return false;
    for (guint i = 0; i < config->counts->len; i++) {
        const EventRequest *request = &g_array_index(config->counts, EventRequest, i);
        if (request->period || request->rate_hz)
            return FAIL(error, ERROR_USAGE, "%s is only counted, so it takes no period or rate",
                        request->name);
    }
    return true;
}

static bool add_glob(const Key *key G_GNUC_UNUSED, const char *value, void *field, GError **error) {
    GPtrArray *globs = *(GPtrArray **)field;
    if (!filter_check_value(value, error))
        return false;
    if (globs->len == GLOBS_MAX)
        return FAIL(error, ERROR_USAGE, "more than %d patterns; use wildcards", GLOBS_MAX);
    g_ptr_array_add(globs, g_strdup(value));
    return true;
}

static bool set_int(const Key *key G_GNUC_UNUSED, const char *value, void *field, GError **error) {
    guint64 number;
    if (!g_ascii_string_to_unsigned(value, 10, 0, INT_MAX, &number, NULL))
        return FAIL(error, ERROR_USAGE, "'%.40s' is not a whole number", value);
    *(int *)field = (int)number;
    return true;
}

static bool set_owner(const Key *key G_GNUC_UNUSED, const char *value, void *field,
                      GError **error) {
    g_auto(GStrv) ids = g_strsplit(value, ":", 2);
    guint64 uid, gid;
    if (g_strv_length(ids) != 2 ||
        !g_ascii_string_to_unsigned(ids[0], 10, 0, UINT32_MAX - 1, &uid, NULL) ||
        !g_ascii_string_to_unsigned(ids[1], 10, 0, UINT32_MAX - 1, &gid, NULL))
        return FAIL(error, ERROR_USAGE, "'%.40s' is not UID:GID in numbers", value);
    Config *config = field;
    config->uid = (uid_t)uid;
    config->gid = (gid_t)gid;
    return true;
}

#define FIELD(name) offsetof(Config, name)

static const Key keys[] = {
    {"store", "FOLDER", set_path, FIELD(store), SYSTEM_STORE, .help = "Where samples are kept",
     .variable = STORE_VARIABLE},
    {"socket", "PATH", set_path, FIELD(socket), SYSTEM_SOCKET, .help = "The control socket",
     .variable = SOCKET_VARIABLE},
    {"event", "EVENT", add_event, FIELD(events),
     .help = "Sample NAME[@PERIOD|@RATEHz]; repeatable (cycles, else cpu-clock)"},
    {"count", "EVENT", add_count, 0,
     .help = "Count EVENT exactly, for `everprof stat`; repeatable (@cpu; or none)"},
    {"rate", "HZ", set_rate, FIELD(rate_hz), "49",
     .help = "Samples a second per CPU, for events with no @"},
    {"waits", "HZ", set_waits, FIELD(waits_hz), "1",
     .help = "Looks a second at threads that are not running; 0 is off"},
    {"stacks", "MODE", set_stacks, FIELD(stacks), "unwind",
     .help = "Call stacks: unwind, fp (frame pointers) or none"},
    {"stack-size", "SIZE", set_stack_size, FIELD(stack_bytes), "auto", "1K", "63K",
     .help = "The most of a stack that a sample copies, for unwind"},
    {"ring-memory", "SIZE", set_size, FIELD(ring_memory_bytes), "256M", "64K", "64G",
     .help = "Cap on all the kernel's rings together"},
    {"runtimes", "WHICH", set_runtimes, FIELD(runtimes), "all",
     .help = "Name functions of: " RUNTIME_CHOICES},
    {"arguments", "WHICH", set_arguments, FIELD(arguments), "script",
     .help = "What is kept of a command line: none, script or all"},
    {"per-cpu", NULL, set_switch, FIELD(per_cpu), .help = "Keep each CPU's samples apart"},
    {"image", "GLOB", add_glob, FIELD(images),
     .help = "Keep detail only for these images; repeatable"},
    {"app", "GLOB", add_glob, FIELD(apps),
     .help = "Keep detail only for these programs; repeatable"},
    {"cgroup", "GLOB", add_glob, FIELD(cgroups),
     .help = "Keep detail only for these cgroups; repeatable"},
    {"paused", NULL, set_switch, FIELD(paused), .help = "Come up with sampling off"},
    {"slice", "TIME", set_duration, FIELD(slice_ns), "10s", "100ms", "1h",
     .help = "Time resolution"},
    {"rotate", "TIME", set_duration, FIELD(rotate_ns), "1h", "100ms", "7d",
     .help = "Seal an epoch at this age"},
    {"rotate-size", "SIZE", set_size, FIELD(rotate_bytes), "32M", "1K", "1G",
     .help = "Seal an epoch at this size"},
    {"fold-age", "TIME", set_age, FIELD(fold_age_ns), "3d", "1s", "3650d",
     .help = "Merge older epochs into minutes"},
    {"max-age", "TIME", set_age, FIELD(max_age_ns), "30d", "1s", "3650d",
     .help = "Delete epochs older than this"},
    {"max-size", "SIZE", set_size, FIELD(max_bytes), "2G", "1M", "1024T",
     .help = "Cap on the whole store"},

    {"config", "FILE", set_path, FIELD(file), .help = "Read FILE, not " SYSTEM_CONFIG,
     .place = FLAG_ONLY},
    {"check", NULL, set_switch, FIELD(check), .help = "Check the settings, and exit",
     .place = FLAG_ONLY},
    {"control-fd", "FD", set_int, FIELD(control_fd), .place = FLAG_FOR_RECORD},
    {"follow", "PID", set_int, FIELD(follow), .place = FLAG_FOR_RECORD},
    {"owner", "UID:GID", set_owner, 0, .place = FLAG_FOR_RECORD},
    {0},
};

static bool key_apply(const Key *key, const char *value, Config *config, GError **error) {
    return key->set(key, value, (char *)config + key->offset, error);
}

/* Among the keys up to `place`. `dashes` is how the user writes a key there. */
static const Key *key_find(const char *typed, Place place, const char *dashes, GError **error) {
    g_autofree char *name = g_strdelimit(g_ascii_strdown(typed, -1), "_", '-');
    const Key *nearest = NULL;
    size_t least = 3;
    for (const Key *key = keys; key->name && key->place <= place; key++) {
        if (g_str_equal(key->name, name))
            return key;
        if (key->place != FLAG_FOR_RECORD && name_distance(name, key->name) < least) {
            least = name_distance(name, key->name);
            nearest = key;
        }
    }
    const char *kind = *dashes ? "option" : "key";
    if (nearest)
        error_set(error, ERROR_USAGE, "unknown %s '%s%.40s'; did you mean '%s%s'?", kind, dashes,
                  typed, dashes, nearest->name);
    else
        error_set(error, ERROR_USAGE, "unknown %s '%s%.40s'; `everprofd --help` lists them", kind,
                  dashes, typed);
    return NULL;
}

static void print_keys(Place place) {
    for (const Key *key = keys; key->name; key++) {
        if (key->place != place)
            continue;
        g_autofree char *flag = g_strjoin("=", key->name, key->placeholder, NULL);
        printf("  --%-18s %s", flag, key->help);
        if (key->least)
            printf(" (%s; %s to %s)", key->initial, key->least, key->most);
        else if (key->initial)
            printf(" (%s)", key->initial);
        putchar('\n');
    }
}

static void print_help(void) {
    puts("Usage: everprofd [OPTION...]\n\n"
         "Samples every CPU into a store, in the foreground, until it is told to stop.\n\n"
         "Settings, with their defaults. Each is also a key of the configuration file:");
    print_keys(FILE_AND_FLAG);
    puts("\nOptions:");
    print_keys(FLAG_ONLY);
    puts("  --help               Show this help\n"
         "  --version            Show the version\n\n" STORE_VARIABLE " and " SOCKET_VARIABLE
         " override the file, and flags override both.\n\n"
         "Example:\n"
         "  sudo everprofd --store=/srv/profiles --event=cpu-clock --rate=99");
}

static void exit_if_only_asked(const char *word) {
    if (g_str_equal(word, "--help") || g_str_equal(word, "-h"))
        print_help();
    else if (g_str_equal(word, "--version") || g_str_equal(word, "-V"))
        puts("everprofd " EVERPROF_VERSION);
    else
        return;
    if (fflush(stdout) == 0)
        exit(EXIT_SUCCESS);
    perror("everprofd: cannot write the output");
    exit(EXIT_FAILURE);
}

static void clear_if_list(const Key *key, Config *config) {
    void *field = (char *)config + key->offset;
    if (key->set == add_event)
        g_array_set_size(*(GArray **)field, 0);
    else if (key->set == add_count)
        g_array_set_size(config->counts, 0);
    else if (key->set == add_glob)
        g_ptr_array_set_size(*(GPtrArray **)field, 0);
}

static bool apply_flags(Config *config, char **argv, GError **error) {
    bool seen[G_N_ELEMENTS(keys)] = {0};
    for (char **word = argv + 1; *word; word++) {
        exit_if_only_asked(*word);
        if (!g_str_has_prefix(*word, "--"))
            return FAIL(error, ERROR_USAGE, "unexpected argument '%.40s'; see `everprofd --help`",
                        *word);
        const char *equals = strchrnul(*word, '=');
        g_autofree char *name = g_strndup(*word + 2, (size_t)(equals - *word - 2));
        const Key *key = key_find(name, FLAG_FOR_RECORD, "--", error);
        if (!key)
            return false;
        const char *value = *equals ? equals + 1 : key->placeholder ? *++word : "yes";
        if (!value || (!*equals && g_str_has_prefix(value, "--")))
            return FAIL(error, ERROR_USAGE, "--%s needs a value: --%s=%s", key->name, key->name,
                        key->placeholder);
        if (!seen[key - keys])
            clear_if_list(key, config);
        seen[key - keys] = true;
        if (!key_apply(key, value, config, error)) {
            g_prefix_error(error, "--%s: ", key->name);
            return false;
        }
    }
    return true;
}

static bool check_requests(const GArray *requests, GError **error) {
    for (guint i = 0; i < requests->len; i++) {
        const EventRequest *request = &g_array_index(requests, EventRequest, i);
        g_autoptr(GArray) codes = request->optional ? NULL : event_encode(request->name, error);
        if (!codes && !request->optional)
            return false;
    }
    return true;
}

bool config_check_events(const Config *config, GError **error) {
    return check_requests(config->events, error) && check_requests(config->counts, error);
}

static bool apply_line(const char *name, const char *value, void *config, GError **error) {
    const Key *key = key_find(name, FILE_AND_FLAG, "", error);
    if (key && key_apply(key, value, config, error) &&
        ((key->set != add_event && key->set != add_count) || config_check_events(config, error)))
        return true;
    if (key)
        g_prefix_error(error, "%s: ", key->name);
    return false;
}

static bool apply_file(Config *config, const char *chosen, GError **error) {
    const char *path = chosen ? chosen : SYSTEM_CONFIG;
    g_autoptr(GError) cause = NULL;
    if (config_file_read(path, apply_line, config, &cause))
        config->file = g_strdup(path);
    else if (chosen || !error_is(cause, ERROR_NOT_FOUND))
        return FAIL(error, cause->code, "%s", cause->message);
    return true;
}

static bool apply_environment(Config *config, GError **error) {
    for (const Key *key = keys; key->name; key++) {
        const char *value = key->variable ? getenv(key->variable) : NULL;
        if (value && *value && !key_apply(key, value, config, error))
            return false;
    }
    return true;
}

static Config *config_new(void) {
    Config *config = g_new(Config, 1);
    *config = (Config){
        .events = g_array_new(FALSE, TRUE, sizeof(EventRequest)),
        .counts = g_array_new(FALSE, TRUE, sizeof(EventRequest)),
        .images = g_ptr_array_new_with_free_func(g_free),
        .apps = g_ptr_array_new_with_free_func(g_free),
        .cgroups = g_ptr_array_new_with_free_func(g_free),
        .control_fd = -1,
        .uid = geteuid(),
        .gid = getegid(),
    };
    for (const Key *key = keys; key->name; key++)
        if (key->initial)
            key_apply(key, key->initial, config, NULL);
    return config;
}

static Config *with_filters(Config *config) {
    config->image_filter = name_filter_new(config->images, false);
    config->app_filter = name_filter_new(config->apps, false);
    config->cgroup_filter = name_filter_new(config->cgroups, true);
    return config;
}

Config *config_load(char **argv, GError **error) {
    /* Flags come last, but they also say which file comes first. */
    g_autoptr(Config) flags = config_new();
    if (!apply_flags(flags, argv, error))
        return NULL;
    flags->mode = flags->control_fd >= 0 ? RUN_FOR_RECORD : RUN_AS_SERVICE;
    if (flags->mode == RUN_FOR_RECORD)
        return with_filters(g_steal_pointer(&flags));

    g_autoptr(Config) config = config_new();
    if (!apply_file(config, flags->file, error) || !apply_environment(config, error) ||
        !apply_flags(config, argv, error))
        return NULL;
    config->argv = argv;
    return with_filters(g_steal_pointer(&config));
}

void config_free(Config *config) {
    if (!config)
        return;
    g_free(config->store);
    g_free(config->socket);
    g_free(config->file);
    g_array_unref(config->events);
    g_array_unref(config->counts);
    g_ptr_array_unref(config->images);
    g_ptr_array_unref(config->apps);
    g_ptr_array_unref(config->cgroups);
    name_filter_unref(config->image_filter);
    name_filter_unref(config->app_filter);
    name_filter_unref(config->cgroup_filter);
    g_free(config);
}
