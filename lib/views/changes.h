/* What changed between two profiles, and whether it is more than sampling noise.
 *
 * A function's cost is its count in a run if both sides are recorded commands, and otherwise its
 * count a second. Functions pair by the name of their image and their own, so that two builds can
 * be compared; those of runtimes pair by their labels, as function_pairs.h gives them. A change is
 * significant if draws from one distribution would give any such change, among all the functions
 * compared, less than once in a hundred comparisons. In thinned history only the samples that were
 * kept are evidence, and a row with fewer than its due may just have been missed. */
#pragma once

#include "lib/query/profile.h"

#define CHANGE_FALSE_ALARM_RATE 0.01

typedef enum {
    SIDE_BASE,
    SIDE_NEW,
    N_SIDES,
} Side;

typedef enum {
    COMPARE_COST,
    COMPARE_SHARE, /* of each side's whole, for hosts whose speed wanders */
} CompareBy;

typedef struct {
    const Profile *profiles[N_SIDES];
    double seconds[N_SIDES]; /* for which each side existed */
    Keys keys; /* of both profiles; none stands for image and symbol. Not time, loop or function. */
    /* Of waits: the same queries with WaitOptions.gives_variance. Otherwise NULL. */
    const Profile *variances[N_SIDES];
    CompareBy by;
    bool is_inclusive; /* a sample counts for every row that its stack has; both have stacks */
    bool all_events;   /* no event was left out by the selection */
} Sides;

typedef struct {
    char *image, *symbol;     /* NULL where unknown; the second may be an address's label */
    const Function *function; /* if it is a runtime's: as the new side has it, or else the base */
    /* For the other keys, as one of the sides has them. */
    const Origin *origin;
    Place place;
    Amount amounts[N_SIDES];
    double variance;         /* of waits, summed over both sides */
    double percent[N_SIDES]; /* of its own side */
    double cost[N_SIDES];
    double rise;    /* in percent of the base's whole cost; or in points, if shares are compared */
    double p_value; /* for this function alone */
    bool significant;
    /* Of an inclusive comparison; see change_leads.h. */
    unsigned lead; /* from 1, among the rises or the falls; 0 if it leads no change */
    double score, depth;
} Change;

/* One event that both sides have. */
typedef struct {
    const char *event;
    uint32_t event_index[N_SIDES];
    Keys keys;
    CompareBy by;
    bool is_inclusive, is_of_waits;
    bool per_run;            /* costs are for a run, and not for a second */
    double seconds[N_SIDES]; /* less the share in which samples were lost or throttled */
    double divisor[N_SIDES]; /* turns a count into a cost: those seconds, or likewise the runs */
    double cpu_ns_per_count[N_SIDES]; /* 0 if the event says nothing of time */
    double heaviest[N_SIDES];         /* see Event */
    Change whole;                     /* of all the selected samples; always judged by cost */
    /* Change: significant rises, significant falls, the rest; each largest first, or if inclusive
     * the leads and then the best scores. */
    GArray *changes;
} Comparison;

/* An array of Comparison, which borrows from the profiles. */
GArray *changes_compare(const Sides *sides);
/* Any part of the samples, measured as the comparison's functions are. It is not yet significant.
 */
Change comparison_measure(const Comparison *comparison, const Amount amounts[N_SIDES]);

/* CPU seconds for each second; NAN if the event does not tell. */
double comparison_cpu(const Comparison *comparison, Side side, Amount amount);
/* Events a second. */
double comparison_rate(const Comparison *comparison, Side side, Amount amount);

/* In percent of the base's whole cost. */
double change_of_cost(const Comparison *comparison, const Change *change);
static inline double change_points(const Change *change) {
    return change->percent[SIDE_NEW] - change->percent[SIDE_BASE];
}

/* The chance that two draws from one distribution differ this much in the share of a part. */
double share_p_value(const double part[N_SIDES], const double whole[N_SIDES]);
/* The chance that one rate of samples, watched for these lengths of time, gives such counts. */
double rate_p_value(const double samples[N_SIDES], const double times[N_SIDES]);

/* The name by which builds pair: "libssl.so" for libssl.so.3. It takes and gives NULL. */
char *pairing_image_name(const char *path);
/* The same for a function, which may be a runtime's. */
char *pairing_function_name(Function *function);
/* An address says nothing of another build. So where these profiles, which may be NULL, have
 * several builds of an image, its functions that are addresses get no name to pair by. `renamed` is
 * NULL, or two images that are a pair whatever they are called. */
void pairing_drop_addresses(const Profile *const *profiles, size_t n,
                            const Image *const renamed[N_SIDES]);
