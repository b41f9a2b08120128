#include "lib/views/function_pairs.h"

#include "lib/query/runtime_functions.h"
#include "lib/views/moved_folders.h"

typedef struct Item {
    Function *function;
    const char *file; /* interned, and as it is after the moves */
    bool is_new;
    struct Item *same_as; /* another, whose label it takes; or NULL */
    bool is_taken;        /* of the new side: some item of the base is the same as it */
} Item;

/* Items that follow one another. */
typedef struct {
    Item *at;
    size_t n;
} Run;

/* A function that paired by its name alone. */
typedef struct {
    int64_t base_line, shift;
} Anchor;

static int compare_files(const Item *a, const Item *b) {
    return ORDER(a->function->language, b->function->language) ?: g_strcmp0(a->file, b->file);
}

static int compare_names(const Item *a, const Item *b) {
    return compare_files(a, b) ?: strcmp(a->function->linker_name, b->function->linker_name);
}

static int compare_sides(const Item *a, const Item *b) {
    return compare_names(a, b) ?: ORDER(a->is_new, b->is_new);
}

static int compare_items(const void *left, const void *right) {
    const Item *a = left, *b = right;
    return compare_sides(a, b) ?: ORDER(a->function->first_line, b->function->first_line);
}

static int compare_anchors(const void *a, const void *b) {
    return ORDER(((const Anchor *)a)->base_line, ((const Anchor *)b)->base_line);
}

/* Takes from the start of `rest` the items that are alike. */
static Run take_run(Run *rest, int (*compare)(const Item *, const Item *)) {
    size_t n = 0;
    while (n < rest->n && compare(rest->at, rest->at + n) == 0)
        n++;
    *rest = (Run){rest->at + n, rest->n - n};
    return (Run){rest->at - n, n};
}

/* Takes the next name's items from `file`. False if a side has none. */
static bool take_name(Run *file, Run *base, Run *new) {
    *new = take_run(file, compare_names);
    *base = take_run(new, compare_sides);
    return new->n > 0;
}

static void pair(Item *base, Item *new) {
    base->same_as = new;
    new->is_taken = true;
}

static void pair_by_shift(Item *item, Run new, int64_t shift) {
    int64_t line = item->function->first_line + shift;
    size_t n = COUNT_AT_MOST(new.at, new.n, function->first_line, line);
    Item *found = n > 0 ? &new.at[n - 1] : NULL;
    if (!item->same_as && found && found->function->first_line == line && !found->is_taken)
        pair(item, found);
}

static void pair_namesakes(Run base, Run new, const GArray *anchors) {
    const Anchor *all = (const void *)anchors->data;
    for (Item *item = base.at; item < base.at + base.n; item++) {
        size_t n = COUNT_AT_MOST(all, anchors->len, base_line, item->function->first_line);
        if (n > 0)
            pair_by_shift(item, new, all[n - 1].shift);
        if (n < anchors->len)
            pair_by_shift(item, new, all[n].shift);
    }
    size_t n_left = 0;
    for (Item *item = base.at; item < base.at + base.n; item++) {
        pair_by_shift(item, new, 0);
        n_left += !item->same_as;
    }
    /* Where the neighbours say that they are not the same, only a name can overrule that. */
    if (base.n != new.n || (anchors->len > 0 && !function_has_own_name(base.at->function)))
        return;
    for (; n_left > 0; n_left--) {
        while (base.at->same_as)
            base.at++;
        while (new.at->is_taken)
            new.at++;
        pair(base.at, new.at);
    }
}

static void pair_in_file(Run file) {
    g_autoptr(GArray) anchors = g_array_new(FALSE, FALSE, sizeof(Anchor));
    Run base, new;
    for (Run rest = file; rest.n > 0;) {
        if (!take_name(&rest, &base, &new) || base.n > 1 || new.n > 1 ||
            !function_has_own_name(base.at->function))
            continue;
        pair(base.at, new.at);
        int64_t line = base.at->function->first_line;
        g_array_append_vals(anchors, &(Anchor){line, new.at->function->first_line - line}, 1);
    }
    g_array_sort(anchors, compare_anchors);
    for (Run rest = file; rest.n > 0;)
        if (take_name(&rest, &base, &new))
            pair_namesakes(base, new, anchors);
}

static void add_items(GArray *items, const Profile *profile, bool is_new, MovedFolders *moves) {
    for (guint i = 0; i < profile->runtime_functions->len; i++) {
        Function *function = profile->runtime_functions->pdata[i];
        Item item = {function, moved_folders_apply(moves, function->file), is_new, NULL, false};
        g_array_append_val(items, item);
    }
}

/* A side that spans the deploy has a function in both folders. Leaves one item for it in `items`,
 * and returns pairs of Function *: the one that went, and the one that stayed. */
static GPtrArray *remove_repeats(GArray *items) {
    GPtrArray *repeats = g_ptr_array_new();
    Item *all = (void *)items->data;
    guint n = 0;
    for (guint i = 0; i < items->len; i++)
        if (n > 0 && compare_items(&all[n - 1], &all[i]) == 0) {
            g_ptr_array_add(repeats, all[i].function);
            g_ptr_array_add(repeats, all[n - 1].function);
        } else {
            all[n++] = all[i];
        }
    g_array_set_size(items, n);
    return repeats;
}

void function_pairs_label(const Profile *base, Profile *new) {
    g_autoptr(MovedFolders) moves =
        moved_folders_find(base->runtime_functions, new->runtime_functions);
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(Item));
    add_items(items, base, false, moves);
    add_items(items, new, true, moves);
    g_array_sort(items, compare_items);
    g_autoptr(GPtrArray) repeats = remove_repeats(items);
    Item *all = (void *)items->data;
    for (Run rest = {all, items->len}; rest.n > 0;)
        pair_in_file(take_run(&rest, compare_files));

    g_autoptr(GPtrArray) distinct = g_ptr_array_new();
    for (guint i = 0; i < items->len; i++)
        if (!all[i].same_as)
            g_ptr_array_add(distinct, all[i].function);
    runtime_functions_label(new, distinct);
    for (guint i = 0; i < items->len; i++)
        if (all[i].same_as)
            all[i].function->label = all[i].same_as->function->label;
    for (guint i = 0; i < repeats->len; i += 2)
        ((Function *)repeats->pdata[i])->label = ((Function *)repeats->pdata[i + 1])->label;
}
