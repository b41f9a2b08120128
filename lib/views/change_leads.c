#include "lib/views/change_leads.h"

#include <math.h>

#define MOST_LEADS 20   /* of rises, and again of falls */
#define NEARLY_BEST 0.9 /* of the best score */

/* Of one change, in the stacks that have not been set aside. */
typedef struct {
    double cost[N_SIDES];
    double depths; /* each stack's cost, times the number of frames that lie further in */
    uint64_t visit;
} Rest;

typedef struct {
    Comparison *comparison;
    Change *changes;
    const ChangePath *paths;
    guint n_paths;
    const GArray *stacks;
    Rest *rests;
    int *ranks;         /* for each change; see rank_of() */
    bool *is_set_aside; /* for each stack */
    uint64_t n_visits;
} Search;

static double cost_of(const Comparison *comparison, Side side, uint64_t count) {
    return (double)count / (comparison->by == COMPARE_COST
                                ? comparison->divisor[side]
                                : (double)MAX(comparison->whole.amounts[side].count, 1));
}

static void add_stack(Search *search, const ChangeStack *stack, double sign) {
    double cost = sign * cost_of(search->comparison, stack->side, stack->count);
    uint32_t depth = 0;
    search->n_visits++;
    for (uint32_t at = stack->path; at; at = search->paths[at].caller, depth++) {
        Rest *rest = &search->rests[search->paths[at].change];
        if (rest->visit == search->n_visits)
            continue;
        rest->visit = search->n_visits;
        rest->cost[stack->side] += cost;
        rest->depths += cost * depth;
    }
}

static double rise_of(const Rest *rest) {
    return rest->cost[SIDE_NEW] - rest->cost[SIDE_BASE];
}

static double score_of(const Rest *rest) {
    double larger = fmax(rest->cost[SIDE_BASE], rest->cost[SIDE_NEW]);
    return larger > 0 ? rise_of(rest) * rise_of(rest) / larger : 0;
}

static double depth_of(const Rest *rest) {
    double both = rest->cost[SIDE_BASE] + rest->cost[SIDE_NEW];
    return both > 0 ? rest->depths / both : 0;
}

/* Whether it is only a means of waiting, so that its caller tells what the wait was for. */
static bool is_primitive(const char *name) {
    static const char *const words[] = {"semaphore", "sleep", "latch",  "waitevent",
                                        "futex",     "mutex", "rwlock", "lwlock",
                                        "condvar",   "cond_", "park"};
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (strstr(lower, words[i]))
            return true;
    return false;
}

/* These are in every stack of a program. They matter only where the time is their own. */
static bool is_start_up(const Change *change) {
    static const char *const names[] = {"main",           "_start",  "start_thread", "clone",
                                        "clone3",         "__clone", "__clone3",     "runtime.main",
                                        "runtime.goexit", NULL};
    return change->depth >= 1 && (g_strv_contains(names, change->symbol) ||
                                  g_str_has_prefix(change->symbol, "__libc_start_"));
}

/* How much a function tells of the program; 0 if it cannot lead. */
static int rank_of(const Comparison *comparison, const Change *change) {
    const Image *image = change->place.image;
    if (!change->symbol || !image || is_start_up(change))
        return 0;
    if (image->language)
        return change->function && change->function->is_unnamed ? 0 : 3;
    if (change->place.function && change->place.function->is_address)
        return comparison->is_of_waits || path_is_system_library(image->path ?: "") ? 0 : 1;
    bool is_program = image->kind == IMAGE_JIT ||
                      (image->kind == IMAGE_FILE && !path_is_system_library(image->path ?: ""));
    if (comparison->is_of_waits)
        return !is_program ? 0 : is_primitive(change->symbol) ? 1 : 2;
    return is_program ? 2 : 1;
}

/* What is left of its change must be most of it, or it only shares in those of earlier leads. */
static double score_as_lead(const Search *search, guint index, double direction) {
    const Change *change = &search->changes[index];
    const Comparison *comparison = search->comparison;
    double whole = cost_of(comparison, SIDE_NEW, change->amounts[SIDE_NEW].count) -
                   cost_of(comparison, SIDE_BASE, change->amounts[SIDE_BASE].count);
    bool may_lead = !change->lead && search->ranks[index] && direction * whole > 0 &&
                    direction * rise_of(&search->rests[index]) >= fabs(whole) / 2;
    return may_lead ? score_of(&search->rests[index]) : 0;
}

static bool tells_more(const Search *search, guint a, guint b) {
    int order = ORDER(search->ranks[a], search->ranks[b]);
    return order ? order > 0 : depth_of(&search->rests[a]) < depth_of(&search->rests[b]);
}

/* The number of changes, if none is left. */
static guint choose_lead(const Search *search, double direction) {
    guint n = search->comparison->changes->len, chosen = n;
    double best = 0;
    for (guint i = 0; i < n; i++)
        best = fmax(best, score_as_lead(search, i, direction));
    for (guint i = 0; best > 0 && i < n; i++)
        if (score_as_lead(search, i, direction) >= NEARLY_BEST * best &&
            (chosen == n || tells_more(search, i, chosen)))
            chosen = i;
    return chosen;
}

static void set_aside(Search *search, guint lead) {
    g_autofree bool *has_lead = g_new0(bool, search->n_paths);
    for (guint i = 1; i < search->n_paths; i++)
        has_lead[i] = search->paths[i].change == lead || has_lead[search->paths[i].caller];
    for (guint i = 0; i < search->stacks->len; i++) {
        const ChangeStack *stack = &g_array_index(search->stacks, ChangeStack, i);
        if (search->is_set_aside[i] || !has_lead[stack->path])
            continue;
        search->is_set_aside[i] = true;
        add_stack(search, stack, -1);
    }
}

void change_leads_find(Comparison *comparison, const GArray *paths, const GArray *stacks) {
    guint n = comparison->changes->len;
    g_autofree Rest *rests = g_new0(Rest, n + 1);
    g_autofree bool *is_set_aside = g_new0(bool, stacks->len + 1);
    g_autofree int *ranks = g_new(int, n + 1);
    Search search = {.comparison = comparison,
                     .changes = (void *)comparison->changes->data,
                     .paths = (const void *)paths->data,
                     .n_paths = paths->len,
                     .stacks = stacks,
                     .rests = rests,
                     .ranks = ranks,
                     .is_set_aside = is_set_aside};
    for (guint i = 0; i < stacks->len; i++)
        add_stack(&search, &g_array_index(stacks, ChangeStack, i), 1);
    for (guint i = 0; i < n; i++) {
        search.changes[i].depth = depth_of(&rests[i]);
        ranks[i] = rank_of(comparison, &search.changes[i]);
        search.changes[i].score = score_of(&rests[i]) / (ranks[i] ? 1 : 2);
    }
    for (int direction = 1; direction >= -1; direction -= 2)
        for (guint count = 1, lead; count <= MOST_LEADS; count++) {
            if ((lead = choose_lead(&search, direction)) == n)
                break;
            search.changes[lead].lead = count;
            set_aside(&search, lead);
        }
}
