libeverprof(3)

# NAME

libeverprof - read everprof's stores from a program

# SYNOPSIS

```
#include <everprof.h>

EverprofQuery *everprof_open(const char *store);
int everprof_select(EverprofQuery *query, const char *selector,
                    const char *value);
int everprof_group(EverprofQuery *query, const char *keys);
int everprof_option(EverprofQuery *query, const char *option,
                    const char *value);
EverprofRows *everprof_run(EverprofQuery *query);
const char *everprof_error(const EverprofQuery *query);
void everprof_close(EverprofQuery *query);

int everprof_next(EverprofRows *rows);
const char *everprof_field(const EverprofRows *rows, size_t index);
const char *everprof_text(const EverprofRows *rows, const char *field);
uint64_t everprof_number(const EverprofRows *rows, const char *field);
double everprof_percent(const EverprofRows *rows);
uint64_t everprof_summary(const EverprofRows *rows, const char *name);
const char *everprof_warning(const EverprofRows *rows, size_t index);
const char *everprof_notice(const EverprofRows *rows, size_t index);
void everprof_rows_free(EverprofRows *rows);

const char *everprof_version(void);
```

Compile and link with *pkg-config --cflags --libs everprof*.

# DESCRIPTION

The library gives a program the rows of *everprof report*, and needs no daemon. Open a query, narrow
and group it, run it, and step through its rows, as in *EXAMPLE*.

Selectors, options and keys have their names from *everprof*(1), without the leading dashes. Strings
that you pass in are copied. Those that come back belong to the query or the rows. They are UTF-8,
with the control characters of names escaped.

## Queries

*everprof_open*() makes a query of all the samples in _store_, grouped by image and symbol. NULL means
/var/lib/everprof. *everprof_close*() frees a query, and accepts NULL.

*everprof_select*() narrows it. The selectors are *since*, *until*, *host*, *event*, *image*,
*image-id*, *exclude-image*, *app*, *command*, *under*, *user*, *pid*, *tid*, *cgroup*, *unit*, *container*, *pod*,
*job*, *rank*, *cpu*, *function* and *symbol*.
A sample must match every selector, and one value of a selector that you repeat. A second *since* or
*until* replaces the first.

*everprof_group*() replaces the keys with a list such as "unit,symbol", as *--by* takes it.
Only *loop* is refused.

*everprof_option*() takes *store*, which adds a store, an archive or a folder of archives;
*debug-dir*, which adds a folder of debug files; *step*, the length of a step of the key *time*;
and *waits*, which with "yes" reads waits in place of CPU samples. Their *count* is in nanoseconds, and
their keys are by default command and state.

*everprof_run*() reads the stores as they are at that moment. A time such as "10m" counts back from
that moment too. A query may be run again, and its rows may outlive it. *everprof_rows_free*() frees
them, and accepts NULL.

## Rows

*everprof_next*() moves to the next row; the first call moves to the first. It returns 1, or 0 at the end.
There is a row for each event and value of the keys, highest count first.

*everprof_field*() names the row's fields, from _index_ 0 until it returns NULL: *event*, those that
the keys have in JSON, *samples* and *count*.

*everprof_text*() gives any field, valid until the next row, or NULL if it is unknown or absent.
*everprof_number*() gives a numeric field, *address*, or *time* in nanoseconds since 1970, and
otherwise *EVERPROF_UNKNOWN*. *everprof_percent*() gives the row's share of its event's selected
count.

*everprof_summary*() gives a figure of the whole answer, or *EVERPROF_UNKNOWN*: *samples*,
*selected*, *kept*, *unnamed*, *lost* and *throttled* in samples, and *from*, *to*, *step_ns* and
*unsampled_ns* in nanoseconds. *kept* is less than *selected* if the rows are estimated from thinned
history; each row then has a field *kept* too.

*everprof_warning*() and *everprof_notice*() give messages, from _index_ 0 until they return NULL.
A warning names a damaged file that was skipped, so the rows may lack samples. A notice says what
would give a better answer. An empty selection has no rows, and a notice that says why.

*everprof_version*() gives the release of the library that is loaded.

# ERRORS

*everprof_select*(), *everprof_group*() and *everprof_option*() return 0, or -1 for a mistake.
*everprof_open*() always returns a query; a store that cannot be read is its first mistake. A query
keeps its first mistake and refuses every later call, so it is enough to check *everprof_run*(),
which returns NULL on failure. A run that failed for another reason may be tried again.

*everprof_error*() gives the first mistake, else why the latest run failed, else NULL. The text is
for people, and lasts until the next run.

The library neither prints nor exits, unless memory runs out, which aborts the process.

# THREADS

Separate handles may be used by separate threads at once. One handle takes one call at a time.
*everprof_run*() starts up to three threads of its own, which end before it returns.

# ENVIRONMENT

*TZ* applies to times. If *DEBUGINFOD_URLS* is set, a run may fetch debug files from those servers.
*DEBUGINFOD_TIMEOUT* and *EVERPROF_READ_MEMORY* apply as in *everprof*(1).

# EXAMPLE

```
EverprofQuery *query = everprof_open(NULL);
everprof_select(query, "since", "10m");
everprof_group(query, "unit");
EverprofRows *rows = everprof_run(query);
if (!rows)
    fprintf(stderr, "%s\\n", everprof_error(query));
while (rows && everprof_next(rows)) {
    const char *unit = everprof_text(rows, "unit");
    printf("%5.1f%% %s\\n", everprof_percent(rows), unit ? unit : "?");
}
everprof_rows_free(rows);
everprof_close(query);
```

# SEE ALSO

*everprof*(1), *everprofd*(8)
