#include "tools/doctor/counters.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "kernel-interface/events/event_attr.h"
#include "kernel-interface/host/sysfs.h"

#define TRIALS_MAX 3 /* a faulty counter is wrong each time, and a disturbed trial is not */
#define SAMPLES_MIN 100
#define IN_LOOPS_MIN 0.9
#define SIGMAS 5
#define SHARE_SLACK 0.03 /* for skid, and for the two copies' running at different speeds */
#define PERIODS_SLACK 0.25
#define CYCLES_PER_NS_MIN 0.1
#define CYCLES_PER_NS_MAX 7.0

static const KnownEvent software_events[] = {
    {"cpu-clock", &loop_of_additions, 250007, 4, .least = 0.8, .most = 1.05},
    {"page-faults", &loop_of_faults, 23, 1, 0.98, 1.02, .is_rare = true},
};

/* Most CPUs count prefetches and walks of page tables as misses too. */
static const KnownEvent hardware_events[] = {
    {"cycles", &loop_of_additions, 1000003, 14, CYCLES_PER_NS_MIN, .most = CYCLES_PER_NS_MAX},
    {"cycles:p", &loop_of_additions, 1000016, 14, CYCLES_PER_NS_MIN, .most = CYCLES_PER_NS_MAX},
    {"instructions", &loop_of_additions, 2000003, 16, .least = 0.99, .most = 1.01},
    {"branches", &loop_of_branches, 400009, 4, .least = 0.98, .most = 1.02},
    {"branch-misses", &loop_of_coin_flips, 20011, 0.5, 0.8, 1.25, .is_rare = true},
    {"cache-misses", &loop_of_misses, 2003, 1, 0.5, 4, .is_rare = true},
    {"L1-dcache-load-misses", &loop_of_misses, 2003, 1, 0.5, 4, .is_rare = true},
};

static const char *verdict(bool is_right) {
    return is_right ? "right" : "wrong";
}

/* A clock or cycles are bounded by time: at least what the thread was charged, and at most what
 * passed, since a hypervisor may take the CPU away. */
static bool judge_count(const KnownEvent *event, const EventCode *code, const Trial *trial,
                        CounterVerdict *result, GString *text) {
    bool by_time = code->unit != EVENT_COUNTS_OTHER;
    double known = (double)trial->turns * event->per_turn;
    result->count = trial->count;
    result->least = (uint64_t)(event->least * (by_time ? (double)trial->cpu_ns : known));
    result->most = (uint64_t)(event->most * (by_time ? (double)trial->wall_ns : known));
    bool is_right = trial->count >= result->least && trial->count <= result->most;
    result->counts = verdict(is_right);
    g_string_append_printf(text, "the count is %s (", result->counts);
    if (code->unit == EVENT_COUNTS_CYCLES)
        g_string_append_printf(text, "%.2f GHz)", (double)trial->count / (double)trial->cpu_ns);
    else
        g_string_append_printf(text, "%.1f%% of the %s)",
                               100 * (double)trial->count /
                                   (by_time ? (double)trial->cpu_ns : known),
                               by_time ? "CPU time" : "known number");
    return is_right;
}

static bool judge_places(const KnownEvent *event, const EventCode *code, const Trial *trial,
                         CounterVerdict *result, GString *text) {
    double samples = (double)trial->samples,
           inside = (double)(trial->in_copy[0] + trial->in_copy[1]);
    double periods = (double)trial->sampled_count / (double)event->period;
    double share = inside > 0 ? (double)trial->in_copy[0] / inside : 0;
    double sigma = sqrt(FIRST_COPY_SHARE * (1 - FIRST_COPY_SHARE) / MAX(inside, 1));
    /* A clock goes on while a hypervisor has the CPU, and its samples do not. */
    bool are_enough =
        samples >= SAMPLES_MIN && (code->unit == EVENT_COUNTS_NANOSECONDS ||
                                   fabs(samples - periods) <= PERIODS_SLACK * periods);
    bool is_right = are_enough && inside >= IN_LOOPS_MIN * samples &&
                    fabs(share - FIRST_COPY_SHARE) <= SIGMAS * sigma + SHARE_SLACK;
    result->samples = trial->samples;
    result->places = verdict(is_right);
    g_string_append_printf(text, ", and the places are %s (%.0f samples", result->places, samples);
    if (are_enough)
        g_string_append_printf(text, ", %.0f%% in the loops, split %.0f:%.0f for 75:25)",
                               100 * inside / samples, 100 * share, 100 * (1 - share));
    else
        g_string_append_printf(text, " for %.0f periods)", periods);
    return is_right;
}

static bool means_absent(int refusal) {
    return refusal == ENOENT || refusal == EOPNOTSUPP || refusal == EINVAL;
}

static void report_untried(const char *label, const Trial *trial, CounterVerdict *result,
                           Findings *findings) {
    result->counts = result->places = means_absent(trial->refusal) ? "absent" : "untried";
    if (means_absent(trial->refusal)) {
        findings_add(findings, LEVEL_NOTE, "%s: this CPU or kernel does not have it", label);
        findings_advise(findings, "`everprof events` lists what it has");
    } else if (trial->refusal) {
        findings_add(findings, LEVEL_WARNING, "%s could not be tried: %s", label,
                     g_strerror(trial->refusal));
        findings_advise(findings, "run with sudo, on all CPUs, and outside any container");
    } else {
        findings_add(findings, LEVEL_WARNING, "%s could not be tried: it got no counter", label);
        findings_advise(findings, "end other users of the PMU, such as perf and the NMI watchdog");
    }
}

static void report_trial(const char *label, const KnownEvent *event, const EventCode *code,
                         const Trial *trial, CounterVerdict *result, Findings *findings) {
    g_autoptr(GString) text = g_string_new(NULL);
    bool is_right = judge_count(event, code, trial, result, text);
    if (trial->sampling_refusal) {
        result->places = means_absent(trial->sampling_refusal) ? "absent" : "untried";
        g_string_append_printf(text, ", but it cannot be sampled (%s)",
                               g_strerror(trial->sampling_refusal));
    } else {
        is_right &= judge_places(event, code, trial, result, text);
    }
    Level level = !is_right ? LEVEL_ERROR : trial->sampling_refusal ? LEVEL_NOTE : LEVEL_OK;
    findings_add(findings, level, "%s: %s", label, text->str);
    if (level == LEVEL_ERROR)
        findings_advise(findings,
                        "do not trust this event here; compare with `perf stat`, and in a "
                        "virtual machine look at how the hypervisor offers the PMU");
    else if (level == LEVEL_NOTE)
        findings_advise(findings, "sample another event; `everprof events` lists them");
}

void counters_check_event(const KnownEvent *event, Findings *findings) {
    g_autoptr(GArray) codes = event_encode(event->name, NULL);
    for (guint i = 0; i < codes->len; i++) {
        const EventCode *code = &g_array_index(codes, EventCode, i);
        CounterVerdict result = {.event = event->name,
                                 .cpu = code->cpus ? g_array_index(code->cpus, int, 0) : -1};
        g_autofree char *label =
            code->cpus ? g_strdup_printf("%s, on cores like CPU %d", event->name, result.cpu)
                       : g_strdup(event->name);
        for (int tries = 1;; tries++) {
            Trial trial = trial_run(event, code);
            if (trial.refusal || trial.starved)
                report_untried(label, &trial, &result, findings);
            else
                report_trial(label, event, code, &trial, &result, findings);
            Finding *finding = findings->all->pdata[findings->all->len - 1];
            finding->counter = result;
            if (finding->level != LEVEL_ERROR || tries == TRIALS_MAX)
                break;
            g_ptr_array_remove(findings->all, finding);
        }
    }
}

static int refusal_of(const char *name) {
    g_autoptr(GArray) codes = event_encode(name, NULL);
    return event_code_probe(&g_array_index(codes, EventCode, 0));
}

void counters_check(Findings *findings) {
    int refusal = refusal_of("cpu-clock");
    if (refusal) {
        findings_add(findings, LEVEL_ERROR, "no event can be tried, since perf_event_open says: %s",
                     g_strerror(refusal));
        findings_advise(findings, "run `sudo everprof doctor --counters`, outside any container");
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(software_events); i++)
        counters_check_event(&software_events[i], findings);
    g_autoptr(GArray) pmus = sysfs_core_pmus();
    if (pmus->len == 0 && refusal_of("cycles") != 0) {
        findings_add(findings, LEVEL_NOTE,
                     "this machine has no hardware counters (no PMU), so none was tried");
        findings_advise(findings, "in a virtual machine, have the hypervisor expose the PMU");
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(hardware_events); i++)
        counters_check_event(&hardware_events[i], findings);
}
