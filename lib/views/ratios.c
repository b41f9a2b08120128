#include "lib/views/ratios.h"

typedef struct {
    const char *name, *heading;
    const char *numerator, *denominator;
    int scale;
} Definition;

static const Definition definitions[] = {
    {"ipc", "IPC", "instructions", "cycles", 1},
    {"cache_miss_percent", "cache miss%", "cache-misses", "cache-references", 100},
    {"cache_mpki", "cache MPKI", "cache-misses", "instructions", 1000},
    {"branch_miss_percent", "branch miss%", "branch-misses", "branches", 100},
    {"branch_mpki", "branch MPKI", "branch-misses", "instructions", 1000},
    {"l1d_miss_percent", "L1d miss%", "L1-dcache-load-misses", "L1-dcache-loads", 100},
    {"l1d_mpki", "L1d MPKI", "L1-dcache-load-misses", "instructions", 1000},
    {"l1i_mpki", "L1i MPKI", "L1-icache-load-misses", "instructions", 1000},
    {"llc_miss_percent", "LLC miss%", "LLC-load-misses", "LLC-loads", 100},
    {"llc_mpki", "LLC MPKI", "LLC-load-misses", "instructions", 1000},
    {"dtlb_miss_percent", "dTLB miss%", "dTLB-load-misses", "dTLB-loads", 100},
    {"dtlb_mpki", "dTLB MPKI", "dTLB-load-misses", "instructions", 1000},
};

static const char *const synonyms[][2] = {
    {"cpu-cycles", "cycles"},
    {"CPU_CYCLES", "cycles"},
    {"UNHALTED_CORE_CYCLES", "cycles"},
    {"CYCLES_NOT_IN_HALT", "cycles"},
    {"INST_RETIRED", "instructions"},
    {"INSTRUCTION_RETIRED", "instructions"},
    {"INSTRUCTIONS_RETIRED", "instructions"},
    {"RETIRED_INSTRUCTIONS", "instructions"},
    {"branch-instructions", "branches"},
};

/* Whether the event is `generic`. If so, gives its modifiers but for precision, which changes
 * where a sample lands and not what is counted. In PMU/NAME/, one type of core is a modifier too.
 */
static bool is_event(const char *event, const char *generic, GString *modes) {
    const char *slash = strchr(event, '/');
    g_string_truncate(modes, 0);
    if (slash && !g_str_has_prefix(event, "cpu/"))
        g_string_append_len(modes, event, slash + 1 - event);
    event = slash ? slash + 1 : event;
    size_t length = strcspn(event, ":/");
    for (const char *at = event + length; *at; at++)
        if (!strchr(":/pP", *at))
            g_string_append_c(modes, *at);
    g_autofree char *bare = g_strndup(event, length);
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        if (g_ascii_strcasecmp(bare, synonyms[i][0]) == 0)
            return g_str_equal(synonyms[i][1], generic);
    return g_ascii_strcasecmp(bare, generic) == 0;
}

static void add_ratio(GArray *ratios, const char *const *events, const Definition *definition,
                      uint32_t numerator, uint32_t denominator) {
    const char *above = events[numerator];
    const char *below = events[denominator];
    g_autoptr(GString) modes = g_string_new(NULL);
    g_autoptr(GString) other_modes = g_string_new(NULL);
    if (!is_event(above, definition->numerator, modes) ||
        !is_event(below, definition->denominator, other_modes) ||
        !g_string_equal(modes, other_modes))
        return;
    if (modes->len)
        g_string_prepend_c(modes, ':');
    g_autofree char *name = g_strconcat(definition->name, modes->str, NULL);
    for (guint i = 0; i < ratios->len; i++)
        if (g_str_equal(g_array_index(ratios, Ratio, i).name, name))
            return;
    Ratio ratio = {
        .name = g_steal_pointer(&name),
        .heading = g_strconcat(definition->heading, modes->str, NULL),
        .formula = definition->scale == 1
                       ? g_strdup_printf("%s / %s", above, below)
                       : g_strdup_printf("%d * %s / %s", definition->scale, above, below),
        .numerator = numerator,
        .denominator = denominator,
        .scale = definition->scale,
    };
    g_array_append_val(ratios, ratio);
}

static void ratio_clear(void *data) {
    Ratio *ratio = data;
    g_free(ratio->name);
    g_free(ratio->heading);
    g_free(ratio->formula);
}

GArray *ratios_new(void) {
    GArray *ratios = g_array_new(FALSE, FALSE, sizeof(Ratio));
    g_array_set_clear_func(ratios, ratio_clear);
    return ratios;
}

void ratios_add(GArray *ratios, const char *const *events, uint32_t n_events) {
    for (size_t d = 0; d < G_N_ELEMENTS(definitions); d++)
        for (uint32_t above = 0; above < n_events; above++)
            for (uint32_t below = 0; below < n_events; below++)
                add_ratio(ratios, events, &definitions[d], above, below);
}

GArray *ratios_find(const Profile *profile) {
    g_autofree const char **events = g_new(const char *, profile->events->len + 1);
    for (guint i = 0; i < profile->events->len; i++)
        events[i] = profile_event(profile, i)->name;
    GArray *ratios = ratios_new();
    ratios_add(ratios, events, profile->events->len);
    return ratios;
}

bool ratio_value(const Ratio *ratio, const Amount *amounts, double *value) {
    const Amount *above = &amounts[ratio->numerator], *below = &amounts[ratio->denominator];
    if (MIN(above->samples, below->samples) < RATIO_LEAST_SAMPLES || below->count == 0)
        return false;
    *value = ratio->scale * (double)above->count / (double)below->count;
    return true;
}
