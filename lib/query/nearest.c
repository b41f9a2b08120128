#include "lib/query/nearest.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LONGEST 64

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
