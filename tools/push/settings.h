/* What a push is asked to do: its flags, and for those that are not given, the file of --config. */
#pragma once

#include "lib/lines/names.h"
#include "lib/select/filter.h"
#include "tools/push/clickhouse.h"

typedef struct {
    ClickHouseOptions server;
    char **stores, *state;
    TimeRange range;
    Filter *filters[N_SELECTORS]; /* NULL for a selector that is not used */
    char *selection;              /* the selectors as flags; printable, and never empty */
    NameOptions names;
    uint64_t batch_bytes;
    gboolean again;
    gboolean waits, with_waits; /* in place of CPU samples, and besides them */

    /* What the flags gave. */
    char *url, *database, *credentials, *ca_file, *timeout, *batch_size, *config, *since, *until;
    char **patterns[N_SELECTORS], **debug_dirs;
    gboolean all;
} PushSettings;

/* `settings` starts as zero. */
bool push_settings_parse(PushSettings *settings, int argc, char **argv, GError **error);
void push_settings_clear(PushSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PushSettings, push_settings_clear)
