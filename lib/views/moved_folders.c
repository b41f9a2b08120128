#include "lib/views/moved_folders.h"

#include "lib/base/hash.h"
#include "lib/base/numbering.h"

#define MOST_NAMESAKES 16 /* a name that more files have says nothing */
#define MOST_FOLDER_DEPTH 24
#define LEAST_VOTES_IN_PART 3

/* Folders end with a slash, or are empty for relative paths. */
typedef struct {
    const char *from, *to;
} Move;

struct MovedFolders {
    GHashTable *texts;
    GHashTable *targets; /* an interned folder -> where it went */
};

typedef struct {
    MovedFolders *moves;
    GHashTable *sizes[2];  /* an interned folder -> how many functions the side has below it */
    Numbering *candidates; /* Move */
    GArray *votes;         /* guint, for each of those */
} Search;

static const char *start_of(MovedFolders *moves, const char *path, size_t length) {
    g_autofree char *start = g_strndup(path, length);
    return text_set_intern(moves->texts, start);
}

static guint number_at(GHashTable *numbers, const char *key) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
}

/* Each folder of a path is kept, so a forged one must not have hundreds. */
static bool is_shallow(const char *file) {
    unsigned depth = 0;
    for (const char *at = file; *at; at++)
        depth += *at == '/';
    return depth <= MOST_FOLDER_DEPTH;
}

static bool can_vote(const Function *function) {
    return function->file && function_has_own_name(function) && is_shallow(function->file);
}

static GHashTable *count_folders(MovedFolders *moves, const GPtrArray *functions) {
    GHashTable *sizes = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < functions->len; i++) {
        const Function *function = functions->pdata[i];
        for (size_t n = can_vote(function) ? strlen(function->file) : 0; n-- > 0;) {
            if (n > 0 ? function->file[n - 1] != '/' : *function->file == '/')
                continue;
            const char *folder = start_of(moves, function->file, n);
            g_hash_table_insert(sizes, (char *)folder,
                                GUINT_TO_POINTER(number_at(sizes, folder) + 1));
        }
    }
    return sizes;
}

/* The folders are what is left of the paths without the names that both end in. */
static void vote(Search *search, const char *from, const char *to) {
    size_t m = strlen(from), n = strlen(to), shared = 0;
    for (size_t k = 1; k <= MIN(m, n) && from[m - k] == to[n - k]; k++)
        if ((k == m || from[m - k - 1] == '/') && (k == n || to[n - k - 1] == '/'))
            shared = k;
    Move move = {start_of(search->moves, from, m - shared),
                 start_of(search->moves, to, n - shared)};
    if (move.from == move.to)
        return;
    uint32_t number = numbering_add(search->candidates, &move);
    g_array_set_size(search->votes, numbering_size(search->candidates) + 1);
    g_array_index(search->votes, guint, number)++;
}

static char *namesake_key(const Function *function) {
    return g_strdup_printf("%d %s/%s", function->language, path_base(function->file),
                           function->linker_name);
}

static void collect_votes(Search *search, const GPtrArray *base, const GPtrArray *new) {
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(hash_text, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < base->len; i++) {
        const Function *function = base->pdata[i];
        if (!can_vote(function))
            continue;
        g_autofree char *key = namesake_key(function);
        if (!g_hash_table_contains(files, key))
            g_hash_table_insert(files, g_strdup(key), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(files, key), (char *)function->file);
    }
    for (guint i = 0; i < new->len; i++) {
        const Function *function = new->pdata[i];
        g_autofree char *key = can_vote(function) ? namesake_key(function) : NULL;
        const GPtrArray *others = key ? g_hash_table_lookup(files, key) : NULL;
        for (guint k = 0; others && others->len <= MOST_NAMESAKES && k < others->len; k++)
            vote(search, others->pdata[k], function->file);
    }
}

static bool is_credible(const Search *search, const Move *move, guint votes) {
    bool has_gone = !number_at(search->sizes[1], move->from);
    bool is_new = !number_at(search->sizes[0], move->to);
    if (has_gone == is_new)
        return has_gone;
    guint size =
        is_new ? number_at(search->sizes[1], move->to) : number_at(search->sizes[0], move->from);
    return votes >= LEAST_VOTES_IN_PART && 2 * votes > size;
}

static int compare_votes(const void *a, const void *b, void *data) {
    const guint *votes = data;
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return ORDER(votes[y], votes[x]) ?: ORDER(x, y);
}

/* The best supported go first. No two folders move to one, or their namesakes would be mixed. */
static void choose_moves(const Search *search) {
    uint32_t n = numbering_size(search->candidates);
    g_autofree uint32_t *order = g_new(uint32_t, n);
    for (uint32_t i = 0; i < n; i++)
        order[i] = i + 1;
    g_qsort_with_data(order, (gint)n, sizeof *order, compare_votes, search->votes->data);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < n; i++) {
        const Move *move = numbering_key(search->candidates, order[i]);
        if (is_credible(search, move, g_array_index(search->votes, guint, order[i])) &&
            !g_hash_table_contains(search->moves->targets, move->from) &&
            g_hash_table_add(taken, (char *)move->to))
            g_hash_table_insert(search->moves->targets, (char *)move->from, (char *)move->to);
    }
}

MovedFolders *moved_folders_find(const GPtrArray *base, const GPtrArray *new) {
    MovedFolders *moves = g_new(MovedFolders, 1);
    *moves = (MovedFolders){text_set_new(), g_hash_table_new(NULL, NULL)};
    g_autoptr(GHashTable) base_sizes = count_folders(moves, base);
    g_autoptr(GHashTable) new_sizes = count_folders(moves, new);
    g_autoptr(Numbering) candidates = numbering_new(sizeof(Move));
    g_autoptr(GArray) votes = g_array_new(FALSE, TRUE, sizeof(guint));
    Search search = {moves, {base_sizes, new_sizes}, candidates, votes};
    collect_votes(&search, base, new);
    choose_moves(&search);
    return moves;
}

void moved_folders_free(MovedFolders *moves) {
    if (!moves)
        return;
    g_hash_table_unref(moves->targets);
    g_hash_table_unref(moves->texts);
    g_free(moves);
}

const char *moved_folders_apply(MovedFolders *moves, const char *file) {
    bool may_move = file && g_hash_table_size(moves->targets) > 0 && is_shallow(file);
    for (size_t n = may_move ? strlen(file) : 0; n-- > 0;) {
        if (n > 0 ? file[n - 1] != '/' : *file == '/')
            continue;
        const char *target = g_hash_table_lookup(moves->targets, start_of(moves, file, n));
        if (target) {
            g_autofree char *moved = g_strconcat(target, file + n, NULL);
            return text_set_intern(moves->texts, moved);
        }
    }
    return text_set_intern(moves->texts, file);
}
