/* Who used the CPUs and who was blocked, step by step. Private to lib/findings.
 *
 * Time is cut into equal steps, and a slice belongs to the step in which it starts. Reading opens
 * no names and no stacks, and takes the minutes of folded history. */
#pragma once

#include "lib/query/query.h"

/* CPU time or waiting, and how many independent samples it was measured from. */
typedef struct {
    double seconds, samples;
} Load;

typedef struct {
    const char *name;
    double *cpu_seconds, *wait_seconds; /* for each step: how long it was watched */
    double *cpu_missed, *wait_missed;   /* for each step; see Curve.missed */
    Span sampled;
    double used_seconds; /* of CPU: the sum of `seconds` over its series */
} HostActivity;

/* The tasks that agree in all that a finding can name. Equal strings are equal pointers. */
typedef struct {
    HostActivity *host;
    const char *unit, *container, *user;
    const char *command; /* NULL for what was filtered out, and for what went past the cap */
    const char *ancestors;
    uint64_t state; /* WaitState */
} SeriesKey;

typedef struct {
    uint32_t first, last; /* steps */
    double samples;
} Presence;

#define NO_PRESENCE ((Presence){.first = UINT32_MAX})

static inline void presence_add(Presence *presence, Presence more) {
    presence->first = MIN(presence->first, more.first);
    presence->last = MAX(presence->last, more.last);
    presence->samples += more.samples;
}

typedef struct {
    ImageId id;
    const char *path;
    Presence presence;
} ImageUse;

typedef struct {
    SeriesKey key;
    const char *app;
    Presence presence;
    double seconds; /* since ActivityRequest.totals_from_ns */
    GArray *images; /* ImageUse: the files and kernels in which it had samples */

    /* Private. */
    struct Page **pages;
    guint latest_image;
} Series;

typedef struct {
    const Series *series;
    int64_t born_ms, pid;
    Presence presence;
} ProcessUse;

typedef struct {
    const Query *query;
    GHashTable *strings; /* a text_set_new(), which must outlive the activity */
    TimeRange range;     /* both ends are given; it takes the place of the query's */
    uint64_t step_ns;
    int64_t totals_from_ns;
    const char *event; /* to count in place of CPU time; or NULL */
    bool with_waits;   /* of the states in which a thread is blocked */
    bool (*wants)(const SeriesKey *key, void *data); /* NULL for all */
    void *data;
} ActivityRequest;

typedef struct {
    int64_t start_ns;
    uint64_t step_ns;
    uint32_t n_steps;
    GPtrArray *hosts;      /* HostActivity * */
    GPtrArray *series;     /* Series *, in the order met; some may have no samples */
    GHashTable *processes; /* a set of ProcessUse: the busier ones, of history that is not folded */
    GPtrArray *warnings;
    bool has_waits;
    bool is_capped; /* some commands were counted without their names */
} Activity;

Activity *activity_read(const ActivityRequest *request, GError **error);
void activity_free(Activity *activity);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Activity, activity_free)

static inline int64_t activity_time(const Activity *activity, uint32_t step) {
    return activity->start_ns + (int64_t)(step * activity->step_ns);
}

/* The step that holds that moment, from 0 to `n_steps`. */
uint32_t activity_step(const Activity *activity, int64_t ns);

static inline const double *host_watched(const HostActivity *host, WaitState state) {
    return state == WAIT_NONE ? host->cpu_seconds : host->wait_seconds;
}

/* For how long the host's CPUs, or its waits, were watched in the steps [from, to). */
double host_seconds(const HostActivity *host, WaitState state, uint32_t from, uint32_t to);

/* Adds each step's load to `loads`. */
void series_add_to(const Series *series, Load *loads);
/* Its CPU time or waiting in the steps [from, to). */
double series_seconds(const Series *series, uint32_t from, uint32_t to);
