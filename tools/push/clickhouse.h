/* ClickHouse's HTTP interface. TLS is verified, redirects are not followed, and no error holds the
 * password. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

typedef struct {
    const char *url, *database;
    const char *credentials; /* a file that holds USER:PASSWORD; or NULL */
    const char *ca_file;     /* trusted in place of the system's authorities; or NULL */
    uint64_t timeout_ns;     /* of one request */
    /* Replicated tables drop a batch that they have seen before, even if its rows were deleted
     * since. This makes them store it. */
    bool stores_repeats;
} ClickHouseOptions;

typedef struct ClickHouse ClickHouse;

/* Checks the URL and reads the credentials, but sends nothing. Borrows the options. */
ClickHouse *clickhouse_new(const ClickHouseOptions *options, GError **error);
void clickhouse_free(ClickHouse *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClickHouse, clickhouse_free)

/* The URL in one spelling, with the database. */
const char *clickhouse_destination(const ClickHouse *server);

/* Makes sure that it is ClickHouse, and that it admits this user. Comes before the calls below.
 * The server may then drop a repeated batch only if it was first sent with the same `series`. */
bool clickhouse_greet(ClickHouse *server, const char *series, GError **error);
/* The result as lines of tab-separated values. */
char *clickhouse_select(ClickHouse *server, const char *query, GError **error);
/* `rows` has a JSON object on each line. Succeeds only once every shard has stored them. After a
 * failure, any of them may have been stored. With `has_extras`, the table need not have a column
 * for every field. */
bool clickhouse_insert(ClickHouse *server, const char *table, const GString *rows, bool has_extras,
                       GError **error);

/* A DateTime: whole seconds since 1970, in 32 bits. */
uint32_t clickhouse_time(int64_t ns);
