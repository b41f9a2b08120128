/* What changed between two profiles, and whether it is more than sampling noise.
 *
 * Functions pair by the name of their image and their own, so that two builds can be compared. A
 * change is significant if draws from one distribution would give any such change, among all the
 * functions compared, less than once in a hundred comparisons. */
#pragma once

#include "lib/query/profile.h"

#define CHANGE_FALSE_ALARM_RATE 0.01

typedef enum {
    SIDE_BASE,
    SIDE_NEW,
    N_SIDES,
} Side;

typedef struct {
    char *image, *symbol; /* NULL where unknown */
    Amount amounts[N_SIDES];
    double percent[N_SIDES];
    double p_value; /* for this function alone */
    bool significant;
} Change;

/* One event that both sides have. */
typedef struct {
    const char *event;
    uint32_t event_index[N_SIDES];
    Amount selected[N_SIDES];
    double seconds[N_SIDES];          /* that were sampled */
    double cpu_ns_per_count[N_SIDES]; /* 0 if the event says nothing of time */
    GArray
        *changes; /* Change: significant rises, significant falls, the rest; each largest first */
} Comparison;

/* An array of Comparison, which borrows from the profiles. Their keys include image and symbol.
 * `all_events` says that no event was left out by the selection. */
GArray *changes_compare(const Profile *const profiles[N_SIDES], bool all_events);

static inline double change_points(const Change *change) {
    return change->percent[SIDE_NEW] - change->percent[SIDE_BASE];
}

/* CPU seconds for each second sampled; NAN if the event does not tell. */
double comparison_cpu(const Comparison *comparison, Side side, Amount amount);
double comparison_rate(const Comparison *comparison, Side side,
                       Amount amount); /* events a second */

/* The chance that two draws from one distribution differ this much in the share of a part. */
double change_p_value(const uint64_t part[N_SIDES], const uint64_t whole[N_SIDES]);

/* The names by which builds pair: "libssl.so" for libssl.so.3, and "parse" for parse.isra.0. Both
 * take and give NULL. */
char *pairing_image_name(const char *path);
char *pairing_symbol_name(const char *name);
