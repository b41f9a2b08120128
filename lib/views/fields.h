/* Rows as programs see them, in JSON, CSV and libeverprof: the names of keys, the fields that each
 * key gives, and the order of entries. All three are published. */
#pragma once

#include "lib/query/profile.h"

/* As --by takes them; indexed by Key, and NULL-terminated. */
extern const char *const key_names[];

#define DEFAULT_KEYS "image,symbol"
#define DEFAULT_WAIT_KEYS "command,state"

/* Adds those of a list such as DEFAULT_KEYS. Fails with ERROR_USAGE. */
bool keys_parse(const char *list, Keys *keys, GError **error);

#define NO_NUMBER UINT64_MAX

typedef struct {
    const char *name;
    const char *text; /* not yet printable, and only lent; NULL if unknown or `is_number` */
    uint64_t number;  /* or NO_NUMBER; an address and a time have both */
    bool is_number;
    char *const *items; /* of a list, which `text` has too, with " < " between them; or NULL */
} Field;

typedef void FieldVisitor(const Field *field, void *data);

/* Keys that share a field each give it. */
void row_visit_fields(const Row *row, const Keys *keys, FieldVisitor *visit, void *data);
/* Where a function starts that has no name. It is a row's last field, so that no column moved. */
void row_visit_function_address(const Row *row, const Keys *keys, FieldVisitor *visit, void *data);

char **origin_ancestors(const Origin *origin);           /* of its process, nearest first */
const char *origin_container_name(const Origin *origin); /* NULL if only its id is known */

/* One event's part of a row. */
typedef struct {
    const Row *row;
    uint32_t event;
} RowEntry;

/* The RowEntry that have samples and at least `threshold` percent, by count and then by key, and
 * only the first `top` of each event. Sorts few more than those. */
GArray *rows_rank(const Profile *profile, const GPtrArray *rows, const Keys *keys, double threshold,
                  size_t top);
/* Removes rows, of which none can be among the `top` by the count of that one of their
 * amounts. Keeps the order of the rest. */
void rows_drop_least(GPtrArray *rows, uint32_t amount, size_t top);
