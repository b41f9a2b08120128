/* libeverprof reads everprof's stores: open, select, group, run, and step through the rows.
 *
 * Selectors, options and keys go by their names in `everprof report`, without dashes, and fields by
 * their names in its JSON. Later releases add names and functions, and keep those that are here.
 *
 * The library neither prints nor exits, unless memory runs out, which aborts. Separate handles may
 * be used by separate threads at once. Strings that are passed in are copied. Those that come back
 * are UTF-8 that is safe to print, and belong to the handle. See libeverprof(3). */
#ifndef EVERPROF_H
#define EVERPROF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct EverprofQuery EverprofQuery;
typedef struct EverprofRows EverprofRows;

/* In place of a number that is not known. */
#define EVERPROF_UNKNOWN (~UINT64_C(0))

/* The release of the library that is loaded, such as "0.1.0". */
const char *everprof_version(void);

/* A query of all that a store holds, by image and symbol. NULL names the system's store. Always
 * gives a handle; if the store cannot be read, that is the query's first mistake. */
EverprofQuery *everprof_open(const char *store);
void everprof_close(EverprofQuery *query); /* takes NULL */

/* The next three return 0, or -1 for a mistake. A query keeps its first mistake and refuses every
 * later call, so it is enough to check everprof_run(). */

/* "since", "until", "image", "unit", "pid" and the rest. Repeats of one selector are alternatives,
 * and different selectors must all hold. A time replaces the one before. */
int everprof_select(EverprofQuery *query, const char *selector, const char *value);
/* A list such as "unit,symbol", which replaces the one before. */
int everprof_group(EverprofQuery *query, const char *keys);
/* "store" and "debug-dir" add one. "step" is the width of a row of "time", such as "1m".
 * "waits", with "yes", reads waits in place of CPU samples, by command and state unless grouped. */
int everprof_option(EverprofQuery *query, const char *option, const char *value);

/* Reads the stores as they are now; "10m" counts back from this call. NULL on failure. An empty
 * selection is no failure: it has no rows, and a notice that says why. The rows are a handle of
 * their own, which may outlive the query. */
EverprofRows *everprof_run(EverprofQuery *query);
/* The first mistake, else why the latest run failed, else NULL. Lasts until the next run. */
const char *everprof_error(const EverprofQuery *query);

/* Moves to the next row, at first to the first. Returns 1, or 0 if there is none. There is a row
 * for each event and value of the keys, highest count first. */
int everprof_next(EverprofRows *rows);
void everprof_rows_free(EverprofRows *rows); /* takes NULL */

/* The names of this row's fields, from index 0 until NULL: "event", those of the keys, "samples"
 * and "count". */
const char *everprof_field(const EverprofRows *rows, size_t index);
/* Any field, until the next row. NULL if it is unknown, or this row has no such field. */
const char *everprof_text(const EverprofRows *rows, const char *field);
/* A numeric field, "address", or "time" in nanoseconds since 1970; otherwise EVERPROF_UNKNOWN. */
uint64_t everprof_number(const EverprofRows *rows, const char *field);
/* This row's share of its event's selected count, from 0 to 100; 0 if there is no row. */
double everprof_percent(const EverprofRows *rows);

/* Of the whole answer. In samples: "samples", "selected", "kept", "unnamed", "lost" and
 * "throttled". In nanoseconds: "from", "to", "step_ns" and "unsampled_ns". Otherwise
 * EVERPROF_UNKNOWN. "kept" is less than "selected" if the rows are estimated from thinned history;
 * each row then has a field "kept" too. */
uint64_t everprof_summary(const EverprofRows *rows, const char *name);
/* Each from index 0 until NULL. A warning names damage that was passed over, so that the rows may
 * lack samples. A notice says what would give a better answer. */
const char *everprof_warning(const EverprofRows *rows, size_t index);
const char *everprof_notice(const EverprofRows *rows, size_t index);

#ifdef __cplusplus
}
#endif

#endif
