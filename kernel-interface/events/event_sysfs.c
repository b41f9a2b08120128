#include "kernel-interface/events/event_sysfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

#define DEVICES "/sys/bus/event_source/devices"

typedef struct {
    const char *event; /* as it was typed, for messages */
    char *pmu, *named; /* the files' spelling of the PMU, and of its named event or NULL */
    GPtrArray *formats, *events;
    GPtrArray *open_terms; /* that the named event leaves to the user, as "core=?" does */
    uint64_t words[3];     /* config, config1 and config2 */
} Encoding;

static void encoding_clear(Encoding *encoding) {
    g_clear_pointer(&encoding->formats, g_ptr_array_unref);
    g_clear_pointer(&encoding->events, g_ptr_array_unref);
    g_clear_pointer(&encoding->open_terms, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Encoding, encoding_clear)

/* Empty if there is no such folder. */
static GPtrArray *names_in(const char *pmu, const char *folder) {
    g_autofree char *path = g_build_filename(DEVICES, pmu, folder, NULL);
    auto_fd int fd = kernel_open(path, O_RDONLY | O_DIRECTORY);
    GPtrArray *names = fd < 0 ? NULL : folder_list(fd, ".", NULL);
    return names ?: g_ptr_array_new();
}

/* Files such as energy-pkg.scale describe the event that they are named after. */
static GPtrArray *events_of(const char *pmu) {
    GPtrArray *names = names_in(pmu, "events");
    for (guint i = names->len; i-- > 0;)
        if (strchr(names->pdata[i], '.'))
            g_ptr_array_remove_index(names, i);
    return names;
}

static char *find_name(const GPtrArray *names, const char *wanted) {
    for (guint i = 0; i < names->len; i++)
        if (g_ascii_strcasecmp(names->pdata[i], wanted) == 0)
            return names->pdata[i];
    return NULL;
}

static char *joined(const GPtrArray *names) {
    GString *text = g_string_new(names->len ? NULL : "none");
    for (guint i = 0; i < names->len; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (char *)names->pdata[i]);
    return g_string_free(text, FALSE);
}

static int word_index(const char *name) {
    static const char *const words[] = {"config", "config1", "config2"};
    for (int i = 0; i < (int)G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(name, words[i]) == 0)
            return i;
    return -1;
}

/* A format is as in "config:0-7,32-35". 0 if it is none, or is of a word that we do not fill. */
static uint64_t format_bits(const char *format, int *word) {
    g_auto(GStrv) halves = g_strsplit(format ?: "", ":", 2);
    if (!halves[0] || !halves[1] || (*word = word_index(halves[0])) < 0)
        return 0;
    g_auto(GStrv) ranges = g_strsplit(halves[1], ",", -1);
    uint64_t bits = 0;
    for (char **range = ranges; *range; range++) {
        g_auto(GStrv) ends = g_strsplit(*range, "-", 2);
        guint64 low, high;
        if (!ends[0] || !g_ascii_string_to_unsigned(ends[0], 10, 0, 63, &low, NULL) ||
            !g_ascii_string_to_unsigned(ends[1] ?: ends[0], 10, low, 63, &high, NULL))
            return 0;
        bits |= UINT64_MAX >> (63 - high) & UINT64_MAX << low;
    }
    return bits;
}

/* The value's bits go into those of `bits`, lowest first. False if some are left over. */
static bool spread(uint64_t value, uint64_t bits, uint64_t *word) {
    *word &= ~bits;
    for (; bits; bits &= bits - 1, value >>= 1)
        *word |= value & 1 ? bits & -bits : 0;
    return value == 0;
}

static bool number_parse(const char *text, guint64 *value) {
    bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    return g_ascii_string_to_unsigned(is_hex ? text + 2 : text, is_hex ? 16 : 10, 0, UINT64_MAX,
                                      value, NULL);
}

static bool term_set(Encoding *encoding, const char *term, const char *text, GError **error) {
    int word = word_index(term);
    uint64_t bits = UINT64_MAX;
    const char *file = find_name(encoding->formats, term);
    if (file) {
        g_autofree char *format = sysfs_read(DEVICES "/%s/format/%s", encoding->pmu, file);
        if (!(bits = format_bits(format, &word)))
            return FAIL(error, ERROR_UNSUPPORTED,
                        "event '%s': the term %s lies outside config, config1 and config2",
                        encoding->event, term);
    } else if (word < 0) {
        g_autofree char *terms = joined(encoding->formats);
        return FAIL(error, ERROR_NOT_FOUND,
                    "event '%s': %s has no event or term '%s'; its terms are %s, and `everprof "
                    "events '%s/*'` lists its events",
                    encoding->event, encoding->pmu, term, terms, encoding->pmu);
    }
    guint64 value;
    if (!number_parse(text, &value))
        return FAIL(error, ERROR_USAGE, "event '%s': %s takes a number, such as 60 or 0x3c",
                    encoding->event, term);
    if (!spread(value, bits, &encoding->words[word]))
        return FAIL(error, ERROR_USAGE, "event '%s': %s is at most 0x%" PRIx64, encoding->event,
                    term, UINT64_MAX >> (64 - __builtin_popcountll(bits)));
    g_ptr_array_remove(encoding->open_terms, (char *)file);
    return true;
}

/* A term with no value is a flag. A named event may suggest a period, which is not taken. */
static bool terms_set(Encoding *encoding, char **terms, bool are_the_kernels, GError **error) {
    for (; *terms; terms++) {
        g_auto(GStrv) halves = g_strsplit(*terms, "=", 2);
        const char *term = halves[0] ?: "", *value = halves[0] && halves[1] ? halves[1] : "1";
        if (are_the_kernels ? g_str_equal(term, "period")
                            : encoding->named && g_ascii_strcasecmp(*terms, encoding->named) == 0)
            continue;
        if (are_the_kernels && g_str_equal(value, "?") && find_name(encoding->formats, term))
            g_ptr_array_add(encoding->open_terms, find_name(encoding->formats, term));
        else if (!term_set(encoding, term, value, error))
            return false;
    }
    return true;
}

static bool named_event_set(Encoding *encoding, char **terms, EventCode *code, GError **error) {
    for (; *terms; terms++) {
        char *named =
            find_name(encoding->formats, *terms) ? NULL : find_name(encoding->events, *terms);
        if (named && encoding->named)
            return FAIL(error, ERROR_USAGE, "event '%s' names two events; write %s/%s/,%s/%s/",
                        encoding->event, encoding->pmu, encoding->named, encoding->pmu, named);
        encoding->named = named ?: encoding->named;
    }
    if (!encoding->named)
        return true;
    g_autofree char *path =
        g_strdup_printf(DEVICES "/%s/events/%s", encoding->pmu, encoding->named);
    g_autofree char *text = sysfs_read("%s", path);
    if (!text)
        return FAIL_ERRNO(error, "cannot read %s", path);
    g_autofree char *scale = sysfs_read("%s.scale", path), *unit = sysfs_read("%s.unit", path);
    code->scale = scale ? g_ascii_strtod(scale, NULL) : 0;
    g_strlcpy(code->scale_unit, unit ?: "", sizeof code->scale_unit);
    g_auto(GStrv) own = g_strsplit(text, ",", -1);
    return terms_set(encoding, own, true, error);
}

/* Counters show by their CPUs or their named events. The PMUs of tracepoints, probes and
 * breakpoints have neither, and take addresses for terms, which the broker must never pass on. */
static bool pmu_describe(const Encoding *encoding, EventCode *code, GError **error) {
    g_autofree char *type_path = g_strdup_printf(DEVICES "/%s/type", encoding->pmu);
    g_autofree char *cpus = sysfs_read(DEVICES "/%s/cpus", encoding->pmu);
    g_autofree char *mask = cpus ? NULL : sysfs_read(DEVICES "/%s/cpumask", encoding->pmu);
    int64_t type = sysfs_read_number(type_path, -1);
    bool is_core = cpus || g_str_equal(encoding->pmu, "cpu");
    if ((type != PERF_TYPE_RAW && type < PERF_TYPE_MAX) || type > INT32_MAX ||
        !(is_core || mask || encoding->events->len))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "event '%s': %s is not a hardware counter; `everprof events` lists what can "
                    "be used",
                    encoding->event, encoding->pmu);
    code->type = (uint32_t)type;
    code->counts_only = !is_core;
    code->is_shared = mask != NULL;
    g_autoptr(GArray) cores = sysfs_core_pmus();
    if (mask || (cpus && cores->len > 1)) {
        g_autoptr(GArray) list = cpu_list_parse(mask ?: cpus);
        if (!list || list->len == 0)
            return FAIL(error, ERROR_UNSUPPORTED, "event '%s': no CPU of %s is online",
                        encoding->event, encoding->pmu);
        code->cpus = g_steal_pointer(&list);
    }
    return true;
}

bool sysfs_event_encode(const char *name, EventCode *code, GError **error) {
    g_auto(GStrv) parts = g_strsplit(name, "/", 3);
    g_autoptr(GPtrArray) pmus = names_in("", "");
    g_auto(Encoding) encoding = {.event = name, .pmu = find_name(pmus, parts[0])};
    if (!encoding.pmu) {
        g_autofree char *known = joined(pmus);
        return FAIL(error, ERROR_NOT_FOUND, "event '%s': this machine has no PMU '%s'; it has %s",
                    name, parts[0], known);
    }
    encoding.formats = names_in(encoding.pmu, "format");
    encoding.events = events_of(encoding.pmu);
    encoding.open_terms = g_ptr_array_new();
    g_auto(GStrv) terms = g_strsplit(parts[1], ",", -1);
    bool encoded = pmu_describe(&encoding, code, error) &&
                   named_event_set(&encoding, terms, code, error) &&
                   terms_set(&encoding, terms, false, error);
    if (encoded && encoding.open_terms->len > 0)
        encoded = FAIL(error, ERROR_USAGE, "event '%s' needs a value for the term %s", name,
                       (char *)encoding.open_terms->pdata[0]);
    if (!encoded)
        g_clear_pointer(&code->cpus, g_array_unref);
    code->config = encoding.words[0];
    code->config1 = encoding.words[1];
    code->config2 = encoding.words[2];
    return encoded;
}

static void sysfs_event_clear(void *event) {
    g_free(((SysfsEvent *)event)->name);
    g_free(((SysfsEvent *)event)->terms);
}

GArray *sysfs_events_list(void) {
    GArray *list = g_array_new(FALSE, FALSE, sizeof(SysfsEvent));
    g_array_set_clear_func(list, sysfs_event_clear);
    g_autoptr(GPtrArray) pmus = names_in("", "");
    for (guint p = 0; p < pmus->len; p++) {
        const char *pmu = pmus->pdata[p];
        g_autoptr(GPtrArray) events = events_of(pmu);
        for (guint e = 0; e < events->len; e++) {
            const char *name = events->pdata[e];
            SysfsEvent event = {g_strdup_printf("%s/%s/", pmu, name),
                                sysfs_read(DEVICES "/%s/events/%s", pmu, name) ?: g_strdup("")};
            g_array_append_val(list, event);
        }
    }
    return list;
}
