/* The tables `epochs` and `gaps`: which slices have arrived whole, and which never will. */
#pragma once

#include "tools/push/clickhouse.h"
#include "tools/push/stretches.h"

/* Fails unless this user can read the tables. */
bool ledger_check(ClickHouse *server, GError **error);
bool ledger_add_sent(ClickHouse *server, const GArray *stretches, const char *selection,
                     GError **error);
/* Also warns of each. `reason` is "folded", "removed" or "damaged". */
bool ledger_add_gaps(ClickHouse *server, const GArray *stretches, const char *reason,
                     GError **error);
/* A new set: those of the slices that neither table has. */
GArray *ledger_find_unknown(ClickHouse *server, const GArray *stretches, GError **error);
