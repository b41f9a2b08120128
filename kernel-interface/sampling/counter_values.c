#include "kernel-interface/sampling/counter_values.h"

#include <linux/perf_event.h>

#include "lib/base/units.h"

CounterValue counter_advance(Counter *counter) {
    CounterValue now, last = counter->last;
    if (counter->fd < 0 || !counter_read(counter, &now))
        return (CounterValue){0};
    counter->last = now;
    return (CounterValue){now.count - last.count, now.enabled_ns - last.enabled_ns,
                          now.running_ns - last.running_ns, now.lost - last.lost};
}

static char *name_user_mode(const char *name) {
    g_autofree char *typed = g_strconcat(name, ":u", NULL);
    g_autoptr(GArray) parsed = g_array_new(FALSE, FALSE, sizeof(EventRequest));
    return event_request_parse(typed, parsed, NULL)
               ? g_strdup(g_array_index(parsed, EventRequest, 0).name)
               : g_steal_pointer(&typed);
}

const char *counter_exact_name(const char *name, const EventCode *code, uint32_t flags) {
    bool loses_kernel =
        (flags & PERF_USER_ONLY) && !code->exclude_kernel && code->unit != EVENT_COUNTS_NANOSECONDS;
    g_autofree char *shown = loses_kernel ? name_user_mode(name) : g_strdup(name);
    if (code->scale <= 0)
        return g_intern_string(shown);
    char scale[G_ASCII_DTOSTR_BUF_SIZE];
    g_autofree char *whole =
        g_strdup_printf("%s%c%s %s", shown, EXACT_SCALE_MARK,
                        g_ascii_dtostr(scale, sizeof scale, code->scale), code->scale_unit);
    return g_intern_string(whole);
}

static uint64_t round_up(uint64_t ns, uint64_t unit_ns) {
    return (ns + unit_ns - 1) / unit_ns;
}

void counter_add_exact(GArray *counts, const char *exact_name, int cpu, CounterValue delta) {
    if (delta.enabled_ns == 0 && delta.count == 0)
        return;
    ExactValue value = {delta.count, .enabled_us = MAX(round_up(delta.enabled_ns, NS_PER_US), 1)};
    if (counter_ran_throughout(delta.enabled_ns, delta.running_ns)) {
        /* Times that are the same for all CPUs take no space. */
        if (cpu != EXACT_ALL_CPUS)
            value.enabled_us = MAX((value.enabled_us + 500) / 1000, 1) * 1000;
        value.running_us = value.enabled_us;
    } else if (delta.running_ns == 0) {
        value.uncounted_us = value.enabled_us;
    } else {
        unsigned __int128 scaled = (unsigned __int128)delta.count * delta.enabled_ns;
        value.count = (uint64_t)MIN((scaled + delta.running_ns / 2) / delta.running_ns, UINT64_MAX);
        value.running_us = round_up(delta.running_ns, NS_PER_US);
    }
    g_array_append_vals(counts, &(ExactCount){exact_name, cpu, value}, 1);
}

bool counter_counts_all_work(const EventCode *code) {
    bool is_instructions = code->type == PERF_TYPE_HARDWARE &&
                           (code->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_INSTRUCTIONS;
    return (code->unit == EVENT_COUNTS_CYCLES || is_instructions) && !code->exclude_user &&
           !code->exclude_kernel;
}

void counter_doubt_zeros(GArray *counts, const char *exact_name) {
    ExactCount *all = (ExactCount *)counts->data;
    for (guint i = 0; i < counts->len; i++)
        if (all[i].event == exact_name && all[i].value.count > 0)
            return;
    for (guint i = 0; i < counts->len; i++) {
        if (all[i].event == exact_name) {
            all[i].value.running_us = 0;
            all[i].value.uncounted_us = all[i].value.enabled_us;
        }
    }
}
