#include "lib/base/nearest.h"

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/order.h"

#define LONGEST 64
#define MOST_SHOWN 5

static bool same(char a, char b) {
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

size_t name_distance(const char *typed, const char *name) {
    size_t m = strnlen(typed, LONGEST), n = strnlen(name, LONGEST);
    uint8_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= m; i++)
        for (size_t j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same(typed[i - 1], name[j - 1]));
            if (i > 1 && j > 1 && same(typed[i - 1], name[j - 2]) &&
                same(typed[i - 2], name[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[m][n];
}

typedef struct {
    const char *name;
    size_t distance;
} Candidate;

static int compare_candidates(const void *a, const void *b) {
    const Candidate *x = a, *y = b;
    return ORDER(x->distance, y->distance) ?: strcmp(x->name, y->name);
}

/* Paths are told apart by their ends, and a name that holds what was typed is nearer than any
 * that does not. */
static size_t remoteness(const char *typed, const char *name) {
    g_autofree char *typed_end = g_path_get_basename(typed), *end = g_path_get_basename(name);
    return name_distance(typed_end, end) + (strcasestr(end, typed_end) ? 0 : LONGEST);
}

char *names_nearest(const char *typed, const GPtrArray *names) {
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(Candidate));
    for (guint i = 0; i < names->len; i++) {
        Candidate candidate = {names->pdata[i], remoteness(typed, names->pdata[i])};
        g_array_append_val(candidates, candidate);
    }
    g_array_sort(candidates, compare_candidates);
    GString *text = g_string_new(NULL);
    const char *previous = NULL;
    for (guint i = 0, shown = 0; i < candidates->len && shown < MOST_SHOWN; i++) {
        const char *name = g_array_index(candidates, Candidate, i).name;
        if (g_strcmp0(name, previous) != 0) {
            g_string_append_printf(text, "\n  %.200s", name);
            shown++;
        }
        previous = name;
    }
    return g_string_free(text, FALSE);
}
