#include "tools/statistics/ward.h"

#include <math.h>

#include "tools/statistics/kmeans.h"

static const Effort halving = {.starts = 1, .rounds = 3};

/* The points of one leaf, in `at`, and their indexes. */
static Points gather(const Points *points, const Dendrogram *tree, uint32_t leaf, const double **at,
                     uint32_t *indexes) {
    Points part = {at, 0, points->dimensions};
    for (uint32_t i = 0; i < points->n; i++)
        if (tree->leaves[i] == leaf) {
            indexes[part.n] = i;
            at[part.n++] = points->at[i];
        }
    return part;
}

static void make_leaves(const Points *points, const uint32_t *labels, GRand *random,
                        Dendrogram *tree) {
    for (size_t i = 0; i < points->n; i++) {
        tree->leaves[i] = points->n <= WARD_LEAVES ? i : labels ? labels[i] : 0;
        tree->n_leaves = MAX(tree->n_leaves, tree->leaves[i] + 1);
    }
    g_autofree const double **at = g_new(const double *, points->n);
    g_autofree uint32_t *indexes = g_new(uint32_t, points->n), *halves = g_new(uint32_t, points->n);
    g_autofree double *mean = g_new(double, points->dimensions);
    double scatters[WARD_LEAVES] = {0};
    for (uint32_t measured = 0, worst = 0; tree->n_leaves < MIN(points->n, WARD_LEAVES);) {
        for (uint32_t leaf = worst; leaf < tree->n_leaves; leaf = MAX(leaf + 1, measured)) {
            Points part = gather(points, tree, leaf, at, indexes);
            points_means(&part, NULL, 1, mean, &(size_t){0});
            scatters[leaf] = points_scatter(&part, NULL, mean);
        }
        measured = tree->n_leaves;
        for (uint32_t leaf = 0; leaf < tree->n_leaves; leaf++)
            worst = scatters[leaf] > scatters[worst] ? leaf : worst;
        Points part = gather(points, tree, worst, at, indexes);
        kmeans(&part, 2, halving, random, halves);
        size_t moved = 0;
        for (size_t i = 0; i < part.n; i++)
            if (halves[i] != halves[0]) {
                tree->leaves[indexes[i]] = tree->n_leaves;
                moved++;
            }
        if (moved == 0) /* every leaf's points are the same */
            return;
        tree->n_leaves++;
    }
}

typedef struct {
    size_t n;
    double *costs; /* n by n: the squared height at which two groups would merge */
    size_t *sizes; /* 0 once merged into another */
} Linkage;

static void fill_costs(const Linkage *linkage, const double *means, size_t p) {
    for (size_t a = 0; a < linkage->n; a++)
        for (size_t b = 0; b < a; b++) {
            double m = (double)linkage->sizes[a], n = (double)linkage->sizes[b];
            linkage->costs[a * linkage->n + b] = linkage->costs[b * linkage->n + a] =
                2 * m * n / (m + n) * squared_distance(means + a * p, means + b * p, p);
        }
}

/* Ties go to `before`, so that a chain cannot loop. */
static uint32_t nearest_to(const Linkage *linkage, uint32_t group, uint32_t before) {
    const double *costs = linkage->costs + group * linkage->n;
    uint32_t best = before;
    for (uint32_t other = 0; other < linkage->n; other++)
        if (other != group && linkage->sizes[other] &&
            (best == group || costs[other] < costs[best]))
            best = other;
    return best;
}

/* The recurrence of Lance and Williams. The union takes the place of `a`. */
static Merge join(const Linkage *linkage, uint32_t a, uint32_t b) {
    size_t n = linkage->n, *sizes = linkage->sizes;
    double *costs = linkage->costs, cost = costs[a * n + b];
    for (size_t c = 0; c < n; c++)
        if (sizes[c] && c != a && c != b)
            costs[a * n + c] = costs[c * n + a] =
                ((double)(sizes[a] + sizes[c]) * costs[a * n + c] +
                 (double)(sizes[b] + sizes[c]) * costs[b * n + c] - (double)sizes[c] * cost) /
                (double)(sizes[a] + sizes[b] + sizes[c]);
    sizes[a] += sizes[b];
    sizes[b] = 0;
    return (Merge){a, b, sqrt(fmax(cost, 0)), sizes[a]};
}

/* Follows nearest neighbours until two are each other's. Merges name a leaf of either side. */
static void follow_chains(const Linkage *linkage, Merge *merges) {
    uint32_t chain[WARD_LEAVES];
    double heights[WARD_LEAVES] = {0};
    for (size_t length = 0, done = 0; done + 1 < linkage->n;) {
        if (length == 0)
            chain[length++] = 0;
        uint32_t last = chain[length - 1], before = length > 1 ? chain[length - 2] : last;
        uint32_t next = nearest_to(linkage, last, before);
        if (next != before) {
            chain[length++] = next;
            continue;
        }
        Merge merge = join(linkage, MIN(last, before), MAX(last, before));
        /* Rounding must not put a merge below its parts. */
        heights[merge.left] = merge.height =
            fmax(merge.height, fmax(heights[last], heights[before]));
        merges[done++] = merge;
        length = length > 2 ? length - 2 : 0;
    }
}

static int compare_heights(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    double x = ((const Merge *)a)->height, y = ((const Merge *)b)->height;
    return (x > y) - (x < y);
}

static void number_nodes(const Dendrogram *tree) {
    g_qsort_with_data(tree->merges, (int)tree->n_leaves - 1, sizeof(Merge), compare_heights, NULL);
    uint32_t nodes[WARD_LEAVES];
    for (uint32_t leaf = 0; leaf < WARD_LEAVES; leaf++)
        nodes[leaf] = leaf;
    for (size_t i = 0; i + 1 < tree->n_leaves; i++) {
        Merge *merge = &tree->merges[i];
        uint32_t a = nodes[merge->left], b = nodes[merge->right];
        nodes[merge->left] = tree->n_leaves + i;
        merge->left = MIN(a, b);
        merge->right = MAX(a, b);
    }
}

Dendrogram *ward_new(const Points *points, const uint32_t *labels, GRand *random) {
    Dendrogram *tree = g_new(Dendrogram, 1);
    *tree = (Dendrogram){.n_points = points->n, .leaves = g_new(uint32_t, points->n)};
    make_leaves(points, labels, random, tree);

    size_t n = tree->n_leaves;
    g_autofree double *means = g_new0(double, n * points->dimensions);
    g_autofree double *costs = g_new0(double, n *n);
    g_autofree size_t *sizes = g_new(size_t, n);
    points_means(points, tree->leaves, n, means, sizes);
    Linkage linkage = {n, costs, sizes};
    fill_costs(&linkage, means, points->dimensions);
    tree->merges = g_new0(Merge, n);
    follow_chains(&linkage, tree->merges);
    number_nodes(tree);
    return tree;
}

void dendrogram_free(Dendrogram *tree) {
    if (!tree)
        return;
    g_free(tree->leaves);
    g_free(tree->merges);
    g_free(tree);
}

void dendrogram_cut(const Dendrogram *tree, size_t k, uint32_t *labels) {
    uint32_t groups[2 * WARD_LEAVES] = {0}, n_groups = 1;
    for (size_t i = tree->n_leaves - 1; i-- > 0;) {
        const Merge *merge = &tree->merges[i];
        groups[merge->left] = groups[tree->n_leaves + i];
        groups[merge->right] = n_groups < k ? n_groups++ : groups[merge->left];
    }
    for (size_t i = 0; i < tree->n_points; i++)
        labels[i] = groups[tree->leaves[i]];
}
