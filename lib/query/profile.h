/* The answer to a query: the selected samples, as one row for each value of the keys.
 *
 * A profile owns all that it points to. A string is NULL, and a number
 * negative, if it is unknown or its key was not asked for. Strings are as users' programs gave
 * them: pass them through text_printable(). */
#pragma once

#include "lib/base/order.h"
#include "lib/format/function_table.h"
#include "lib/query/coverage.h"
#include "lib/query/loops.h"
#include "lib/query/offset_sums.h"
#include "lib/select/catalog.h"

typedef enum {
    KEY_IMAGE,
    KEY_SYMBOL, /* functions of one name share a row */
    /* The innermost function of a runtime in the sample's stack, or else as KEY_SYMBOL. With this
     * key, KEY_LINE is that function's line. */
    KEY_FUNCTION,
    KEY_LINE,
    KEY_ADDRESS,
    KEY_APP,
    KEY_COMMAND,
    KEY_USER,
    KEY_PARENT,
    KEY_POD,
    KEY_PROCESS,
    KEY_THREAD,
    KEY_CPU,
    KEY_CGROUP,
    KEY_UNIT,
    KEY_CONTAINER,
    KEY_JOB,
    KEY_RANK,
    KEY_STATE, /* of waits */
    KEY_HOST,
    KEY_TIME,
    KEY_LOOP, /* the innermost; not with stacks */
    /* As KEY_SYMBOL, but each symbol of each image has its own row. It is for views of machine
     * code, so stacks then have no functions of runtimes. */
    KEY_EACH_SYMBOL,
    N_KEYS,
} Key;

/* Each at most once, in the order in which they break ties. */
typedef struct {
    Key at[N_KEYS];
    size_t n;
} Keys;

#define KEYS(...) \
    { {__VA_ARGS__}, sizeof((Key[]){__VA_ARGS__}) / sizeof(Key) }

bool keys_have(const Keys *keys, Key key);
void keys_add(Keys *keys, Key key);

typedef struct {
    const char *name;
    uint64_t period; /* 0 if it varied */
    bool scaled;     /* some sample stands for more than the period, by multiplexing */
    /* Its total is exact, and so has no extra variance, if whole owners were selected. */
    Amount selected;
    double enabled_ns, running_ns; /* summed over the CPUs of the selected slices */
    double heaviest; /* about the largest weight of a selected sample; 0 if none was thinned */
} Event;

/* Below 100 if it was multiplexed. */
static inline double event_running_percent(const Event *event) {
    return event->running_ns < event->enabled_ns ? 100 * event->running_ns / event->enabled_ns
                                                 : 100;
}

static inline uint64_t event_mean_period(const Event *event) {
    return event->period ?: event->selected.count / MAX(event->selected.samples, 1);
}

static inline bool event_counts_time(const char *name) {
    return g_str_has_prefix(name, "cpu-clock") || g_str_has_prefix(name, "task-clock");
}

/* Who ran, where and when. A process is one pid from its fork or exec to its next exec or its exit,
 * and it and its threads go by the last names that they had. */
typedef struct {
    const Host *host;
    const char *app, *cgroup, *unit, *container, *job, *command, *state;
    const char *parent; /* its command */
    const char *pod;    /* NAMESPACE/NAME */
    const char *user;
    int64_t uid;
    int64_t born_ms;
    int64_t time_ns; /* the start of a bucket */
    int32_t pid, tid, cpu, rank;
    uint32_t number; /* this and what follows is no part of its identity */
    const char *comm, *thread_comm;
    const char *container_name;
    struct {
        const char *command, *user;
        const char *ancestors; /* as in lib/format/command.h, in one form */
        int64_t uid;
    } process;
} Origin;

/* Who ran a runtime's function and since when, by which to judge its source file. */
typedef struct {
    UserSet users;
    int64_t first_ns;   /* the start of its first selected slice */
    int64_t started_ms; /* of the oldest of its programs */
    bool ran_elsewhere; /* in a container, or as an archive tells */
} FunctionUse;

typedef struct {
    const char *linker_name;
    const Image *image;     /* of machine code that is not inlined: the first that has it */
    uint64_t address, size; /* in that image */
    char *name;             /* private: see function_name() */
    /* Only the unwind tables know it. Its label, and its linker's name, is IMAGE+0xADDRESS. */
    bool is_address;
    bool is_unpaired; /* see pairing_drop_addresses() */

    /* Of a runtime's function, whose linker's name is its qualified one. */
    Language language;
    const char *file;
    uint32_t first_line;
    bool is_unnamed;   /* it stands for all of its language that have no proven name */
    FunctionUse *use;  /* only with KEY_FUNCTION and KEY_LINE */
    const char *label; /* private: see function_label() */
} Function;

/* Demangles at the first call. NULL for a NULL function, and for one that is an address. */
const char *function_name(Function *function);
/* The name; with its file and first line too, if other functions of runtimes have that name. */
const char *function_label(Function *function);
/* As the selectors take it, for a function that may be NULL. `runtime` is room for the result. */
FunctionFacts function_facts(const Function *function, RuntimeFunction *runtime);
/* Does on several threads what function_name() would do for each of these rows. */
void rows_demangle(GPtrArray *rows);

/* What ran. */
typedef struct {
    const Image *image;
    Function *function;        /* for KEY_SYMBOL */
    Function *source_function; /* for KEY_FUNCTION */
    const Loop *loop;          /* NULL if unknown */
    const char *file;
    uint64_t address; /* link-time; for a file that could not be read, the offset in it */
    uint32_t line;    /* 0 if unknown */
    uint32_t has_address;
} Place;

typedef struct {
    const Origin *origin;
    Place place;
    /* One for each event. With KEY_LOOP, as many again that include the loops within this one; a
     * loop may have a row for those alone. */
    Amount amounts[];
} Row;

/* A sealed epoch, or all the records of one journal. */
typedef struct {
    const char *store;
    const char *name; /* NULL for a journal */
    Span span;
    uint64_t slices, samples, lost, bytes;
    const char *selection; /* the flags that its archive was written with; NULL in a store */
    const char *limits;    /* those of them that left out samples of its slices; NULL for none */
} Epoch;

typedef struct {
    const char *cgroup;
    uint64_t ns; /* for which its selected threads waited while it was throttled */
} ThrottledCgroup;

/* What a profile of waits has to say besides its rows. */
typedef struct {
    uint64_t idle_threads; /* that were left out; see WaitOptions */
    uint64_t unsampled_ns; /* in which CPUs were sampled and waits were not, summed over hosts */
    const char *why_unsampled; /* with the remedy; NULL if that is 0 */
    GArray *throttled;         /* ThrottledCgroup, longest first */
    double length_ns;          /* of a typical wait, after waits_measure_length(); else 0 */
} WaitFacts;

typedef struct Stacks Stacks; /* see named_stacks.h */
void stacks_free(Stacks *stacks);

typedef struct {
    Coverage coverage;
    uint64_t selected, unnamed; /* samples */
    /* The samples that the rows rest on. Fewer than `selected` if they are estimates. */
    uint64_t kept;
    bool lacks_unnamed; /* exact totals were read, which have no offsets, so `unnamed` is unknown */
    bool has_given_up;  /* see Query.gives_up_if_interpreted; nothing else is valid then */
    /* Of the selected samples, those that have a function of a runtime. The first is known only if
     * the query asked about functions. The second is always known, and is no less. */
    uint64_t interpreted, maybe_interpreted;
    GPtrArray *address_functions; /* Function *: those that are addresses */
    GPtrArray *runtime_functions; /* Function *: those of the selected samples and stacks */
    uint64_t step_ns;             /* the width of KEY_TIME's buckets */
    GPtrArray *hosts;             /* Host *, the selected ones as they were last seen */
    GArray *events;               /* Event, the selected ones */
    GArray *epochs;               /* Epoch, those that the range touches */
    Catalog catalog;
    WaitFacts waits;
    GPtrArray *rows;       /* Row *, in no order */
    Stacks *stacks;        /* NULL unless they were asked for */
    GPtrArray *warnings;   /* char *: damage that was passed over */
    GPtrArray *notices;    /* char *: what would give a better answer */
    GPtrArray *idle_files; /* char *: images that were asked for by name, and have no samples */
    char *unknown_files;   /* says which names are neither in the range nor files; or NULL */
    char *why_empty;       /* with the remedy; NULL if something was selected */
    char *limits;          /* what archives were limited to, as a sentence; NULL if none was */
    char *thinning;        /* says how many samples were kept; NULL if the rows are exact */

    /* Private. */
    Filter *filters[N_SELECTORS];
    GHashTable *strings;
    GStringChunk *names; /* of functions */
    GPtrArray *origins, *functions, *loops;
    FunctionTable *function_table; /* numbered as `runtime_functions` */
} Profile;

Profile *profile_new(void);
void profile_free(Profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* The profile's one copy of the text; NULL for NULL. */
const char *profile_intern(Profile *profile, const char *text);

static inline Event *profile_event(const Profile *profile, size_t index) {
    return &g_array_index(profile->events, Event, index);
}

/* The amounts that decide whether a row is shown: for a loop, its totals. */
static inline const Amount *row_weight(const Profile *profile, const Row *row, const Keys *keys) {
    return row->amounts + (keys_have(keys, KEY_LOOP) ? profile->events->len : 0);
}

static inline double percent_of(uint64_t part, uint64_t whole) {
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Whether so many of those samples have functions of runtimes that views should show them. */
static inline bool is_often_interpreted(uint64_t interpreted, uint64_t samples) {
    return interpreted > 0 && percent_of(interpreted, samples) >= 10;
}

/* Labels the functions that are addresses, once the paths of their images are settled. */
void profile_label_addresses(Profile *profile);

/* Whether some count is not its samples times its event's period. */
bool profile_has_weights(const Profile *profile);

/* Orders rows by those keys' values, with what is unknown last. */
int row_compare(const Row *a, const Row *b, const Keys *keys);
GPtrArray *rows_sorted(const GPtrArray *rows, const Keys *keys); /* borrows the rows */
/* For a set of rows, which are the same if their origins and places are. */
guint row_hash(const void *row);
gboolean row_equal(const void *a, const void *b);
/* New rows, summed by fewer keys of their places. The rows have one amount for each event. */
GPtrArray *rows_regroup(const Profile *profile, const GPtrArray *rows, const Keys *keys);
/* The place as far as the keys tell places apart. */
Place place_by_keys(const Place *place, const Keys *keys);
/* The images that have selected samples, most first. */
GPtrArray *profile_sampled_images(const Profile *profile);
/* The same, and then those that are only in stacks. */
GPtrArray *profile_shown_images(const Profile *profile);
