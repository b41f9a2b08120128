/* everprof-push, which `everprof push` runs: looks at the store, reports what has gone unsent, and
 * sends the sealed epochs, oldest first. An epoch is noted as sent only after all its rows are
 * stored, so a push that ends early sends that epoch again; rows.h says why this does no harm. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "tools/cli/cli.h"
#include "tools/push/ledger.h"
#include "tools/push/rows.h"
#include "tools/push/settings.h"
#include "tools/push/state.h"

typedef struct {
    const PushSettings *settings;
    ClickHouse *server;
    const char *store;        /* the one in hand */
    PushState *state;         /* of that store */
    uint64_t samples, epochs; /* sent */
    bool has_journal;
} Push;

/* The store at one moment. */
typedef struct {
    Store *store;
    GArray *held;   /* all its slices */
    GArray *folded; /* those that can no longer be sent */
    GPtrArray *due; /* Part *: the epochs to send */
} Look;

static void look_clear(Look *look) {
    g_ptr_array_unref(look->due);
    g_array_unref(look->held);
    g_array_unref(look->folded);
    store_free(look->store);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Look, look_clear)

static GArray *stretches_of(const Manifest *manifest) {
    GArray *stretches = stretches_new();
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        Stretch stretch = stretch_of_slice(manifest, manifest_slice(manifest, i));
        stretches_add(stretches, &stretch);
    }
    return stretches;
}

static bool is_in_range(const Push *push, Span span) {
    TimeRange range = push->settings->range;
    return span.to_ns > range.since_ns && span.from_ns < range.until_ns;
}

static bool look_at_part(Push *push, Look *look, Part *part, GError **error) {
    GError *failure = NULL;
    g_autoptr(Manifest) manifest = part_read_manifest(part, &failure);
    if (!manifest)
        return history_tolerate(failure, look->store->warnings, error);
    g_autoptr(GArray) stretches = stretches_of(manifest);
    const PartSummary *summary = part_summary(part);
    stretches_add_all(look->held, stretches);
    if (!part_epoch_name(part))
        push->has_journal = true;
    else if (part_folding(part))
        stretches_add_all(look->folded, stretches);
    else if (is_in_range(push, (Span){summary->first_start_ns, summary->end_ns}) &&
             (push->settings->again ||
              !push_state_has_sent(push->state, stretches, push->settings->selection)))
        g_ptr_array_add(look->due, part);
    return true;
}

/* What is seen is saved before the server is asked, so that an outage hides no gap. */
static bool look_at_store(Push *push, Look *look, GError **error) {
    if (!(look->store = store_open(push->store, error)))
        return false;
    for (guint i = 0; i < look->store->parts->len; i++)
        if (!look_at_part(push, look, look->store->parts->pdata[i], error))
            return false;
    for (guint i = 0; i < look->store->warnings->len; i++)
        cli_warning("%s", (const char *)look->store->warnings->pdata[i]);
    push_state_see(push->state, look->held);
    return push_state_save(push->state, error);
}

/* The server is asked first, since the state may be newer than the last push. Slices whose start
 * stays unknown had gone before there was any push, and are no gap. */
static bool report_gaps(Push *push, GArray *lost, const char *reason, GError **error) {
    for (guint i = lost->len; i-- > 0;)
        if (!is_in_range(push, stretches_at(lost, i)->span))
            g_array_remove_index(lost, i);
    if (lost->len == 0)
        return true;
    g_autoptr(GArray) gaps = ledger_find_unknown(push->server, lost, error);
    if (!gaps)
        return false;
    for (guint i = gaps->len; i-- > 0;)
        if (stretches_at(gaps, i)->span.from_ns == TIME_EARLIEST)
            g_array_remove_index(gaps, i);
    if (!ledger_add_gaps(push->server, gaps, reason, error))
        return false;
    push_state_settle(push->state, lost, "");
    return push_state_save(push->state, error);
}

static bool report_all_gaps(Push *push, const Look *look, GError **error) {
    g_autoptr(GArray) removed = stretches_without(push->state->owed, look->held);
    g_autoptr(GArray) not_owed = stretches_without(look->folded, push->state->owed);
    g_autoptr(GArray) folded = stretches_without(look->folded, not_owed);
    return report_gaps(push, removed, "removed", error) &&
           report_gaps(push, folded, "folded", error);
}

/* Sets `*damage`, unless it is set, if something had to be left out. */
static bool send_rows(Push *push, Part *part, const Manifest *manifest, char **damage,
                      GError **error) {
    const PushSettings *settings = push->settings;
    g_autoptr(PushEpoch) epoch =
        push_epoch_load(push->store, part, manifest, settings->filters, &settings->names, error);
    if (!epoch || !push_rows(epoch, push->server, settings->batch_bytes, &push->samples, error))
        return false;
    *damage = *damage ?: g_strdup(epoch->damage);
    return true;
}

static bool send_waits(Push *push, const Part *part, char **damage, GError **error) {
    if (!part_has_waits(part) || !part_is_folder(part))
        return true;
    g_autoptr(GError) failure = NULL;
    g_autoptr(Part) waits = part_open_waits(part, &failure);
    g_autoptr(Manifest) manifest = waits ? part_read_manifest(waits, &failure) : NULL;
    if (manifest)
        return send_rows(push, waits, manifest, damage, error);
    *damage = *damage ?: g_strdup(failure->message);
    return history_tolerate(g_steal_pointer(&failure), NULL, error);
}

static bool send_epoch(Push *push, Part *part, GError **error) {
    const PushSettings *settings = push->settings;
    g_autoptr(Manifest) manifest = part_read_manifest(part, error);
    g_autofree char *damage = NULL;
    if (!manifest ||
        ((!settings->waits || settings->with_waits) &&
         !send_rows(push, part, manifest, &damage, error)) ||
        ((settings->waits || settings->with_waits) && !send_waits(push, part, &damage, error)))
        return false;
    g_autoptr(GArray) stretches = stretches_of(manifest);
    if (damage) {
        cli_warning("%s; `everprof check` lists all the damage", damage);
        g_autoptr(GArray) gaps = ledger_find_unknown(push->server, stretches, error);
        if (!gaps || !ledger_add_gaps(push->server, gaps, "damaged", error))
            return false;
    } else if (!ledger_add_sent(push->server, stretches, settings->selection, error)) {
        return false;
    }
    push->epochs++;
    push_state_settle(push->state, stretches, settings->selection);
    return push_state_save(push->state, error);
}

static bool attempt(Push *push, GError **error) {
    g_auto(Look) look = {
        .held = stretches_new(), .folded = stretches_new(), .due = g_ptr_array_new()};
    if (!look_at_store(push, &look, error) ||
        !clickhouse_greet(push->server, push->state->id, error) ||
        !ledger_check(push->server, error) || !report_all_gaps(push, &look, error))
        return false;
    for (guint i = 0; i < look.due->len; i++) {
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "everprof: sending epoch %u of %u\r", i + 1, look.due->len);
        if (!send_epoch(push, look.due->pdata[i], error))
            return false;
    }
    return true;
}

/* Starts again if retention removes an epoch meanwhile. */
static bool send_all(Push *push, GError **error) {
    for (Retry retry = {0}; !attempt(push, &retry.failure);)
        if (!retry_if_changed(&retry, error))
            return false;
    return true;
}

static void summarize(const Push *push) {
    if (push->epochs == 0) {
        cli_notice("there is no new sealed epoch to send%s",
                   push->has_journal ? "; `everprof rotate` seals the open one" : "");
        return;
    }
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        const Filter *filter = push->settings->filters[selector];
        g_autofree char *misses =
            filter && selector != SELECT_EXCLUDE_IMAGE ? filter_describe_misses(filter) : NULL;
        if (misses)
            cli_warning("%s", misses);
    }
    cli_notice("sent %" PRIu64 " sample%s from %" PRIu64 " sealed epoch%s", push->samples,
               push->samples == 1 ? "" : "s", push->epochs, push->epochs == 1 ? "" : "s");
}

static bool send_store(Push *push, const char *store, GError **error) {
    g_autoptr(PushState) state =
        push_state_open(push->settings->state, store, clickhouse_destination(push->server), error);
    push->store = store;
    push->state = state;
    bool sent = state && send_all(push, error);
    push->state = NULL;
    return sent;
}

/* An archive may hold a part of a row, which would replace the whole. */
static bool check_store(const char *path, GError **error) {
    g_autoptr(GError) failure = NULL;
    auto_fd int fd = layout_open(path, &failure);
    return fd >= 0 ||
           FAIL(error, failure->code, "%s%s", failure->message,
                error_is(failure, ERROR_FAILED)
                    ? "\n  archives cannot be pushed, so run push on the host that has the store"
                    : "");
}

static bool run(int argc, char **argv, GError **error) {
    g_auto(PushSettings) settings = {0};
    if (!push_settings_parse(&settings, argc, argv, error))
        return false;
    g_autoptr(ClickHouse) server = clickhouse_new(&settings.server, error);
    if (!server)
        return false;
    for (char **store = settings.stores; *store; store++)
        if (!check_store(*store, error))
            return false;
    Push push = {.settings = &settings, .server = server};
    for (char **store = settings.stores; *store; store++)
        if (!send_store(&push, *store, error))
            return false;
    summarize(&push);
    return true;
}

int main(int argc, char **argv) {
    static char command[] = "push";
    argv[0] = command;
    g_autoptr(GError) error = NULL;
    return cli_finish(run(argc, argv, &error) ? EXIT_SUCCESS : cli_fail(error));
}
