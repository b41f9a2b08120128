#include <math.h>

#include "lib/base/text.h"
#include "tools/summary/output.h"

char *load_format(double load) {
    return g_strdup_printf("%.*f", load < 9.995 ? 2 : load < 99.95, load);
}

static const char *plural(unsigned n) {
    return n == 1 ? "" : "s";
}

static void add_duration(GString *text, uint64_t ns) {
    g_autofree char *duration = duration_format(ns);
    g_string_append(text, duration);
}

static void add_detail(GString *details, const char *label, const char *value) {
    if (value)
        g_string_append_printf(details, "%s%s%s", details->len ? ", " : "", label, value);
}

/* "gzip (cron.service, user backup, under bash backup.sh, from cron)" */
static void add_owner(GString *text, const Summary *summary, const Finding *finding) {
    const char *place = finding->container ?: finding->unit;
    bool is_place = finding->n_commands > 1 && !finding->parent;
    if (finding->n_commands == 1)
        g_string_append(text, finding->command);
    else
        g_string_append_printf(text, is_place ? "The commands of %s" : "%s and what it started",
                               is_place ? place : finding->parent);
    g_autoptr(GString) details = g_string_new(NULL);
    add_detail(details, finding->container ? "container " : "", is_place ? NULL : place);
    add_detail(details, "user ", finding->user);
    bool is_job = finding->scheduler || (finding->was_idle && finding->state == WAIT_NONE);
    add_detail(details, "under ", is_job && finding->n_commands == 1 ? finding->parent : NULL);
    add_detail(details, "from ", finding->scheduler);
    add_detail(details, "on ", summary->profile->hosts->len > 1 ? finding->host : NULL);
    if (finding->n_other_hosts)
        g_string_append_printf(details, " and %u other host%s", finding->n_other_hosts,
                               plural(finding->n_other_hosts));
    if (details->len)
        g_string_append_printf(text, " (%s)", details->str);
}

static const char *awaited(WaitState state) {
    return state == WAIT_LOCK ? "a lock" : state == WAIT_DISK ? "the disk" : "a CPU";
}

static void add_change(GString *text, const Finding *finding) {
    g_autofree char *before = load_format(finding->before), *during = load_format(finding->during);
    if (finding->state != WAIT_NONE)
        g_string_append_printf(text, " went from %s to %s threads waiting for %s", before, during,
                               awaited(finding->state));
    else if (finding->was_idle)
        g_string_append_printf(
            text, finding->is_ongoing ? " began to use %s CPUs" : " used %s CPUs", during);
    else
        g_string_append_printf(text, " went from %s to %s CPUs", before, during);
}

static void add_function(GString *text, const Finding *finding) {
    if (finding->function)
        g_string_append_printf(text, ", %s in %s",
                               finding->function_share >= 0.5 ? "mostly" : "partly",
                               finding->function);
    if (finding->function && finding->kept)
        g_string_append_printf(text, " (by %" G_GUINT64_FORMAT " kept samples)", finding->kept);
    g_string_append_c(text, '.');
}

static void add_build(GString *text, const Finding *finding) {
    g_string_append_printf(text, "a new build of %s (%.8s)", finding->build,
                           image_id_text(&finding->build_id).text);
    if (finding->n_others)
        g_string_append_printf(text, ", and %u other new build%s", finding->n_others,
                               plural(finding->n_others));
}

static void add_history(GString *text, const Finding *finding) {
    if (finding->build) {
        g_string_append(text, " It began with ");
        add_build(text, finding);
        g_string_append_c(text, '.');
    } else if (finding->has_restarted) {
        g_string_append(text, " It began with a restart.");
    }
    if (finding->unseen_ns) {
        g_string_append_printf(text, " %s is new: the ", finding->command);
        add_duration(text, finding->unseen_ns);
        g_string_append(text, " before have no sample of it.");
    }
    uint64_t ns = finding->period_ns;
    if (ns) {
        g_string_append(text, " It is recurring, every ");
        if (ns == NS_PER_HOUR || ns == NS_PER_DAY || ns == 7 * NS_PER_DAY)
            g_string_append(text, ns == NS_PER_HOUR ? "hour" : ns == NS_PER_DAY ? "day" : "week");
        else
            add_duration(text, ns);
        g_string_append_c(text, '.');
    }
    if (finding->n_times > 1)
        g_string_append_printf(text, " It came %u times in the range.", finding->n_times);
}

static void add_meanwhile(GString *text, const Finding *finding) {
    if (finding->meanwhile.n == 0)
        return;
    g_autofree char *added = load_format(finding->meanwhile.added);
    g_string_append_printf(text, " Meanwhile %s ", finding->meanwhile.command);
    if (finding->meanwhile.state == WAIT_NONE)
        g_string_append_printf(text, "used %s more CPUs", added);
    else
        g_string_append_printf(text, "had %s more threads waiting for %s", added,
                               awaited(finding->meanwhile.state));
    if (finding->meanwhile.n > 1)
        g_string_append_printf(text, ", among %u such changes", finding->meanwhile.n);
    g_string_append_c(text, '.');
}

static void add_new_program(GString *text, const Summary *summary, const Finding *finding) {
    g_string_append(text, " is new: the ");
    add_duration(text, finding->unseen_ns);
    g_string_append(text, " before have no sample of it.");
    if (!summary->event) {
        g_string_append(text, " It used ");
        add_duration(text, (uint64_t)(finding->used_seconds * NS_PER_SECOND));
        g_string_append(text, " of CPU time");
        add_function(text, finding);
    }
    if (finding->n_others)
        g_string_append_printf(text, " %u other new program%s came with it.", finding->n_others,
                               plural(finding->n_others));
}

static void add_gap(GString *text, const Finding *finding) {
    g_string_append_printf(text, "%s was not sampled for ", finding->host ?: "The host");
    add_duration(text, span_ns(finding->span));
    g_string_append_c(text, '.');
    if (finding->n_times > 1)
        g_string_append_printf(text, " That is the longest of %u gaps.", finding->n_times);
}

char *finding_text(const Summary *summary, const Finding *finding) {
    g_autoptr(GString) text = g_string_new(NULL);
    if (finding->kind != FINDING_GAP)
        add_owner(text, summary, finding);
    if (finding->kind == FINDING_GAP) {
        add_gap(text, finding);
    } else if (finding->kind == FINDING_NEW_PROGRAM) {
        add_new_program(text, summary, finding);
    } else if (finding->kind == FINDING_NEW_BUILD) {
        g_string_append(text, " began to run ");
        add_build(text, finding);
        g_string_append_c(text, '.');
    } else {
        add_change(text, finding);
        add_function(text, finding);
        if (finding->n_commands > 1)
            g_string_append_printf(text, " Of %u commands, %s %s most.", finding->n_commands,
                                   finding->command, finding->was_idle ? "used" : "rose");
        add_history(text, finding);
        add_meanwhile(text, finding);
    }
    return text_printable(text->str);
}
