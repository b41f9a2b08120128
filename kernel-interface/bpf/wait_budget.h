/* Chooses the threads whose stacks a look takes. Both compilers read this file.
 *
 * A *candidate* is a waiting thread whose wait is not held. It is chosen with a chance of 1 in N,
 * and then has the weight N. N depends only on what came before, so each candidate's expected
 * weight is 1, and totals are unbiased.
 *
 * Users fall into groups by a hash. The budget goes first to the groups that need the least, so one
 * user's crowd of threads does not make another's figures coarse. */
#pragma once

#include <stdint.h>

#define WAIT_GROUP_BITS 5
#define WAIT_GROUPS (1 << WAIT_GROUP_BITS)
#define WAIT_DOUBLINGS_MAX 20

typedef struct {
    uint32_t candidates, chosen; /* in this look */
    uint32_t odds;               /* from the candidates of the look before */
} WaitGroup;

/* Starts as zeros. */
typedef struct {
    uint32_t stacks; /* the budget */
    uint32_t share;  /* the most that a group should get */
    uint32_t chosen;
    WaitGroup groups[WAIT_GROUPS];
} WaitBudget;

/* To begin a look, call this, then wait_budget_fit() until it returns 1, then wait_budget_plan().
 */
static inline void wait_budget_reset(WaitBudget *budget, uint32_t stacks) {
    budget->stacks = budget->share = stacks;
    budget->chosen = 0;
}

/* Returns 1 if the share fits the budget, and otherwise lowers it. */
static inline long wait_budget_fit(WaitBudget *budget) {
    uint64_t wanted = 0;
    for (int i = 0; i < WAIT_GROUPS; i++) {
        /* The lesser of the two, without a branch, each of which the verifier would follow. */
        int64_t excess = (int64_t)budget->groups[i].candidates - budget->share;
        __asm__("" : "+r"(excess));
        wanted += budget->share + (excess & excess >> 63);
    }
    if (wanted <= budget->stacks || budget->share <= 1)
        return 1;
    budget->share -= budget->share / 8 + 1;
    return 0;
}

static inline void wait_budget_plan(WaitBudget *budget) {
    for (int i = 0; i < WAIT_GROUPS; i++) {
        WaitGroup *group = &budget->groups[i];
        *group = (WaitGroup){.odds = group->candidates / (budget->share + 1) + 1};
    }
}

/* For more candidates than the look before had: the odds double with each eighth of `limit` by
 * which `chosen` has passed it. */
static inline uint32_t wait_budget_doublings(uint32_t chosen, uint32_t limit) {
    return chosen > limit ? (chosen - limit) / (limit / 8 + 1) : 0;
}

/* Returns the candidate's weight, or 0 if it is not chosen. */
static inline uint32_t wait_budget_choose(WaitBudget *budget, uint32_t uid, uint32_t random) {
    WaitGroup *group = &budget->groups[uid * 2654435761u >> (32 - WAIT_GROUP_BITS)];
    uint32_t doublings = wait_budget_doublings(group->chosen, budget->share) +
                         wait_budget_doublings(budget->chosen, 2 * budget->stacks);
    uint64_t odds = (uint64_t)group->odds
                    << (doublings < WAIT_DOUBLINGS_MAX ? doublings : WAIT_DOUBLINGS_MAX);
    odds = odds < 1 << WAIT_DOUBLINGS_MAX ? odds : 1 << WAIT_DOUBLINGS_MAX;
    group->candidates++;
    if (random % odds != 0)
        return 0;
    group->chosen++;
    budget->chosen++;
    return (uint32_t)odds;
}
