#include "lib/retention/strata.h"

#include <math.h>

#include "lib/base/numbering.h"

#define PROPORTIONAL_SHARE (2.0 / 3)
#define BOUNDLESS 0x1p51 /* a budget that keeps all; smaller ones can be halved exactly */

struct Strata {
    const Manifest *buckets, *owners;
    Numbering *numbers;
    GArray *all;    /* Stratum */
    GArray *latest; /* uint32_t: for each owner, the stratum that was last found, plus 1 */
    GArray *order;  /* Ordered; empty until it is needed */
};

/* Neighbours that agree in the first fields may share a pool. */
typedef struct {
    uint32_t slice, meter, state, command, image;
    uint32_t stratum;
} Ordered;

/* How many bytes of an Ordered agree among the strata of each. */
#define OF_BUCKET offsetof(Ordered, meter)
#define OF_STATE offsetof(Ordered, command)
#define OF_COMMAND offsetof(Ordered, image)
#define OF_IMAGE offsetof(Ordered, stratum)

Strata *strata_new(const Manifest *buckets, const Manifest *owners) {
    Strata *strata = g_new(Strata, 1);
    *strata = (Strata){buckets,
                       owners,
                       numbering_new(offsetof(Stratum, exact)),
                       g_array_new(FALSE, FALSE, sizeof(Stratum)),
                       g_array_new(FALSE, TRUE, sizeof(uint32_t)),
                       g_array_new(FALSE, FALSE, sizeof(Ordered))};
    return strata;
}

void strata_free(Strata *strata) {
    if (!strata)
        return;
    numbering_free(strata->numbers);
    g_array_unref(strata->all);
    g_array_unref(strata->latest);
    g_array_unref(strata->order);
    g_free(strata);
}

uint32_t strata_size(const Strata *strata) {
    return strata->all->len;
}

Stratum *strata_at(const Strata *strata, uint32_t number) {
    return &g_array_index(strata->all, Stratum, number);
}

/* An image's counts come in the order of time, so an owner's next are mostly of the same one. */
uint32_t strata_find(Strata *strata, uint32_t slice, uint32_t meter, uint32_t owner,
                     uint32_t image) {
    if (owner >= strata->latest->len)
        g_array_set_size(strata->latest, owner + 1);
    uint32_t *latest = &g_array_index(strata->latest, uint32_t, owner);
    const Stratum *last = *latest ? strata_at(strata, *latest - 1) : NULL;
    if (last && last->slice == slice && last->meter == meter && last->image == image)
        return *latest - 1;
    Stratum new = {.slice = slice, .meter = meter, .owner = owner, .image = image};
    *latest = numbering_add(strata->numbers, &new);
    if (*latest > strata->all->len)
        g_array_append_val(strata->all, new);
    return *latest - 1;
}

static int compare_ordered(const void *left, const void *right) {
    const Ordered *a = left, *b = right;
    ORDER_BY(slice);
    ORDER_BY(meter);
    ORDER_BY(state);
    ORDER_BY(command);
    ORDER_BY(image);
    return 0;
}

/* Owners that differ only in their ancestors are one command. */
static void put_in_order(Strata *strata) {
    g_autoptr(Numbering) numbers = numbering_new(sizeof(Task));
    g_autofree uint32_t *commands = g_new(uint32_t, strata->owners->tasks->len + 1);
    for (uint32_t i = 0; i < strata->owners->tasks->len; i++) {
        Task command = *manifest_task(strata->owners, i);
        command.ancestors = NULL;
        commands[i] = numbering_add(numbers, &command);
    }
    for (uint32_t i = 0; i < strata_size(strata); i++) {
        const Stratum *at = strata_at(strata, i);
        TaskWait wait = manifest_task(strata->owners, at->owner)->wait;
        uint32_t state = (uint32_t)wait.state << 2 | wait.is_throttled << 1 | wait.has_run;
        Ordered ordered = {at->slice, at->meter, state, commands[at->owner], at->image, i};
        if (at->kept > 0)
            g_array_append_val(strata->order, ordered);
    }
    g_array_sort(strata->order, compare_ordered);
}

/* Neighbours in the order. */
typedef struct {
    const Ordered *first, *end;
    double samples;
} Run;

/* Moves `run` on to the next within `outer` that agrees in that many bytes. It starts as zeros. */
static bool next_run(const Strata *strata, Run outer, size_t agreeing, Run *run) {
    const Ordered *first = run->end ?: outer.first;
    *run = (Run){first, first, 0};
    for (; run->end < outer.end && memcmp(first, run->end, agreeing) == 0; run->end++)
        run->samples += (double)strata_at(strata, run->end->stratum)->weighted.samples;
    return run->end > first;
}

static double count_runs(const Strata *strata, Run outer, size_t agreeing) {
    double n = 0;
    for (Run run = {0}; next_run(strata, outer, agreeing, &run);)
        n++;
    return n;
}

typedef struct {
    Strata *strata;
    GArray *pools;
    GArray *shares; /* double: each pool's in proportion to its samples */
    double rate;    /* of the bucket: a sample's share */
} Allotment;

#define NO_POOL UINT32_MAX

/* Gives the run a pool of its own, or else adds it to `*shared`, which is made if need be. */
static void add_to_pool(Allotment *allotment, Run run, uint32_t *shared) {
    uint32_t number = shared && *shared != NO_POOL ? *shared : allotment->pools->len;
    if (number == allotment->pools->len) {
        g_array_set_size(allotment->pools, number + 1);
        g_array_set_size(allotment->shares, number + 1);
    }
    if (shared)
        *shared = number;
    g_array_index(allotment->shares, double, number) += run.samples * allotment->rate;
    for (const Ordered *at = run.first; at < run.end; at++) {
        Stratum *stratum = strata_at(allotment->strata, at->stratum);
        stratum->pool = number;
        g_array_index(allotment->pools, Pool, number).offered += stratum->kept;
    }
}

static void make_pools(Allotment *allotment, Run bucket, double budget) {
    const Strata *strata = allotment->strata;
    bool pools_images = count_runs(strata, bucket, OF_IMAGE) > budget;
    bool pools_commands =
        manifest_is_of_waits(strata->buckets) && count_runs(strata, bucket, OF_COMMAND) > budget;
    for (Run state = {0}; next_run(strata, bucket, OF_STATE, &state);) {
        uint32_t of_state = NO_POOL;
        for (Run command = {0}; next_run(strata, state, OF_COMMAND, &command);) {
            if (pools_commands && command.samples * allotment->rate < 1) {
                add_to_pool(allotment, command, &of_state);
                continue;
            }
            uint32_t of_command = NO_POOL;
            for (Run image = {0}; next_run(strata, command, OF_IMAGE, &image);)
                add_to_pool(allotment, image,
                            pools_images && image.samples * allotment->rate < 1 ? &of_command
                                                                                : NULL);
        }
    }
}

/* Lets the pools from `first` on keep their share, or `least` if that is more. Returns the sum. */
static double set_zones(const Allotment *allotment, guint first, double least) {
    double sum = 0;
    for (guint i = first; i < allotment->pools->len; i++) {
        Pool *pool = &g_array_index(allotment->pools, Pool, i);
        double zones = MAX(least, round(g_array_index(allotment->shares, double, i)));
        pool->zones = zones < (double)pool->offered ? (uint64_t)zones : pool->offered;
        sum += (double)pool->zones;
    }
    return sum;
}

static void allot_bucket(Allotment *allotment, Run bucket, double budget) {
    guint first = allotment->pools->len;
    allotment->rate = PROPORTIONAL_SHARE * budget / bucket.samples;
    make_pools(allotment, bucket, budget);
    if (set_zones(allotment, first, INFINITY) <= budget || budget >= BOUNDLESS)
        return;
    double fitting = 1;
    for (double too_many = floor(budget) + 1; too_many - fitting > 1;) {
        double middle = floor((fitting + too_many) / 2);
        *(set_zones(allotment, first, middle) <= budget ? &fitting : &too_many) = middle;
    }
    set_zones(allotment, first, fitting);
}

GArray *strata_allot(Strata *strata, double per_minute) {
    if (strata->order->len == 0)
        put_in_order(strata);
    g_autoptr(GArray) shares = g_array_new(FALSE, TRUE, sizeof(double));
    Allotment allotment = {strata, g_array_new(FALSE, TRUE, sizeof(Pool)), shares, 0};
    if (strata->order->len == 0)
        return allotment.pools;
    const Ordered *first = &g_array_index(strata->order, Ordered, 0);
    Run all = {first, first + strata->order->len, 0};
    for (Run bucket = {0}; next_run(strata, all, OF_BUCKET, &bucket);)
        allot_bucket(&allotment, bucket,
                     per_minute * bucket_minutes(strata->buckets, bucket.first->slice));
    return allotment.pools;
}
