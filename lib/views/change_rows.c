#include "lib/views/change_rows.h"

#include "lib/query/named_stacks.h"
#include "lib/views/change_leads.h"

/* NULL unless the profile has exactly one. */
static const Image *only_image(const Profile *profile) {
    g_autoptr(GPtrArray) images = profile_sampled_images(profile);
    return images->len == 1 ? images->pdata[0] : NULL;
}

/* The rows of files whose name the other side lacks. */
static GPtrArray *unpaired_rows(const Profile *own, const Profile *other) {
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) images = profile_sampled_images(other);
    for (guint i = 0; i < images->len; i++)
        g_hash_table_add(names, pairing_image_name(((Image *)images->pdata[i])->path ?: ""));
    GPtrArray *rows = g_ptr_array_new();
    for (guint i = 0; i < own->rows->len; i++) {
        const Image *image = ((Row *)own->rows->pdata[i])->place.image;
        g_autofree char *name = pairing_image_name(image->path);
        if (image->kind == IMAGE_FILE && name && !g_hash_table_contains(names, name))
            g_ptr_array_add(rows, own->rows->pdata[i]);
    }
    return rows;
}

/* Finds two images that are a pair whatever they are called: the only one of each side or, for two
 * recorded commands, the hottest that have no namesake and share a function. */
static void find_renamed(const Profile *const profiles[N_SIDES], bool per_run,
                         const Image *pair[N_SIDES]) {
    const Profile *base = profiles[SIDE_BASE], *new = profiles[SIDE_NEW];
    if (only_image(base) && only_image(new)) {
        pair[SIDE_BASE] = only_image(base);
        pair[SIDE_NEW] = only_image(new);
    }
    if (pair[SIDE_NEW] || !per_run)
        return;
    g_autoptr(GPtrArray) base_rows = unpaired_rows(base, new), new_rows = unpaired_rows(new, base);
    g_autoptr(GHashTable) holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = new_rows->len; i-- > 0;) {
        const Row *row = new_rows->pdata[i];
        g_hash_table_insert(holders, symbol_without_clone(function_name(row->place.function) ?: ""),
                            (void *)row->place.image);
    }
    for (guint i = 0; i < base_rows->len && !pair[SIDE_NEW]; i++) {
        const Row *row = base_rows->pdata[i];
        g_autofree char *name = symbol_without_clone(function_name(row->place.function) ?: "");
        if ((pair[SIDE_NEW] = g_hash_table_lookup(holders, name)))
            pair[SIDE_BASE] = row->place.image;
    }
}

void change_clear(void *change) {
    g_free(((Change *)change)->image);
    g_free(((Change *)change)->symbol);
}

int change_compare_names(const Change *a, const Change *b, const Keys *keys) {
    Row x = {a->origin, a->place}, y = {b->origin, b->place};
    int order = 0;
    for (size_t k = 0; k < keys->n && order == 0; k++)
        order = keys->at[k] == KEY_IMAGE    ? g_strcmp0(a->image, b->image)
                : keys->at[k] == KEY_SYMBOL ? g_strcmp0(a->symbol, b->symbol)
                                            : row_compare(&x, &y, &(Keys)KEYS(keys->at[k]));
    return order;
}

typedef struct {
    Comparison *comparison;
    const Image *renamed[N_SIDES];
    GTree *numbers;         /* an index into the changes, to itself */
    GArray *paths, *stacks; /* see change_leads.h */

    /* Of the profile that is being read. */
    Side side;
    bool is_of_variances;
} Gathering;

static Change *change_at(const Gathering *gathering, uint32_t index) {
    return &g_array_index(gathering->comparison->changes, Change, index);
}

static int compare_numbered(const void *a, const void *b, void *data) {
    const Gathering *gathering = data;
    return change_compare_names(change_at(gathering, GPOINTER_TO_UINT(a)),
                                change_at(gathering, GPOINTER_TO_UINT(b)),
                                &gathering->comparison->keys);
}

static bool is_same_image(const Image *a, const Image *b) {
    return a && b && image_id_equal(&a->id, &b->id);
}

/* The index of the change for that row, which is added if it is new. */
static uint32_t find_change(Gathering *gathering, const Origin *origin, const Place *place) {
    GArray *changes = gathering->comparison->changes;
    const Image *image = place->image;
    Function *function = place->function;
    bool is_renamed =
        gathering->side == SIDE_BASE && is_same_image(image, gathering->renamed[SIDE_BASE]);
    /* One build may have been copied to another name. */
    bool takes_new_name = is_renamed && function && function->is_address && !function->is_unpaired;
    Change change = {
        .image = image
                     ? pairing_image_name((is_renamed ? gathering->renamed[SIDE_NEW] : image)->path)
                     : NULL,
        .symbol = takes_new_name ? function_label_of_address(gathering->renamed[SIDE_NEW]->path,
                                                             function->address, NULL)
                                 : pairing_function_name(function),
        .function = image && image->language ? function : NULL,
        .origin = origin,
        .place = *place};
    void *found = GUINT_TO_POINTER(changes->len);
    g_array_append_val(changes, change);
    if (!g_tree_lookup_extended(gathering->numbers, found, &found, NULL)) {
        g_tree_insert(gathering->numbers, found, NULL);
        return changes->len - 1;
    }
    g_array_set_size(changes, changes->len - 1);
    if (gathering->side == SIDE_NEW && !gathering->is_of_variances)
        change_at(gathering, GPOINTER_TO_UINT(found))->function = change.function;
    return GPOINTER_TO_UINT(found);
}

static void add_amount(const Gathering *gathering, Change *change, Amount amount) {
    if (gathering->is_of_variances)
        change->variance += (double)amount.count;
    else
        amount_add(&change->amounts[gathering->side], amount);
}

static void gather_rows(Gathering *gathering, const Profile *profile, uint32_t event) {
    for (guint i = 0; i < profile->rows->len; i++) {
        const Row *row = profile->rows->pdata[i];
        if (row->amounts[event].samples > 0)
            add_amount(gathering,
                       change_at(gathering, find_change(gathering, row->origin, &row->place)),
                       row->amounts[event]);
    }
}

/* What is known of one origin's stacks. Each array is valid where `origins` has that origin. */
typedef struct {
    const Origin **origins;
    uint32_t *values;
} Memo;

static Memo memo_new(size_t n) {
    return (Memo){g_new0(const Origin *, n + 1), g_new0(uint32_t, n + 1)};
}

static void memo_clear(Memo *memo) {
    g_free(memo->origins);
    g_free(memo->values);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Memo, memo_clear)

static uint32_t find_path(Gathering *gathering, const Stacks *stacks, const StackCount *count,
                          const Memo *paths, const Memo *changes) {
    g_autoptr(GArray) unknown = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    uint32_t node = count->node;
    for (; node && paths->origins[node] != count->origin; node = stacks_node(stacks, node)->caller)
        g_array_append_val(unknown, node);
    uint32_t path = paths->values[node];
    for (guint i = unknown->len; i-- > 0;) {
        node = g_array_index(unknown, uint32_t, i);
        const NamedFrame *frame = stacks_node(stacks, node)->frame;
        if (changes->origins[frame->number] != count->origin) {
            Place place = place_by_keys(&frame->place, &gathering->comparison->keys);
            changes->origins[frame->number] = count->origin;
            changes->values[frame->number] = find_change(gathering, count->origin, &place);
        }
        g_array_append_vals(gathering->paths, &(ChangePath){changes->values[frame->number], path},
                            1);
        paths->origins[node] = count->origin;
        path = paths->values[node] = gathering->paths->len - 1;
    }
    return path;
}

/* A stack counts once for each row that it has, however often it has it. */
static void gather_stacks(Gathering *gathering, const Stacks *stacks, uint32_t event) {
    g_autoptr(GPtrArray) counts = stacks_counts_by_origin(stacks);
    g_auto(Memo) paths = memo_new(stacks->nodes->len), changes = memo_new(stacks->frames->len);
    g_autoptr(GArray) latest = g_array_new(FALSE, TRUE, sizeof(guint));
    for (guint i = 0; i < counts->len; i++) {
        const StackCount *count = counts->pdata[i];
        if (count->event != event)
            continue;
        ChangeStack stack = {find_path(gathering, stacks, count, &paths, &changes), gathering->side,
                             count->amount.count};
        if (!gathering->is_of_variances)
            g_array_append_val(gathering->stacks, stack);
        g_array_set_size(latest, gathering->comparison->changes->len);
        const ChangePath *all = (const void *)gathering->paths->data;
        for (uint32_t at = stack.path; at; at = all[at].caller) {
            if (g_array_index(latest, guint, all[at].change) != i + 1)
                add_amount(gathering, change_at(gathering, all[at].change), count->amount);
            g_array_index(latest, guint, all[at].change) = i + 1;
        }
    }
}

static void gather_profile(Gathering *gathering, const Profile *profile) {
    uint32_t event = gathering->comparison->event_index[gathering->side];
    if (!profile || event >= profile->events->len)
        return;
    if (gathering->is_of_variances)
        gathering->comparison->whole.variance +=
            (double)profile_event(profile, event)->selected.count;
    if (gathering->comparison->is_inclusive)
        gather_stacks(gathering, profile->stacks, event);
    else
        gather_rows(gathering, profile, event);
}

void change_rows_gather(Comparison *comparison, const Sides *sides) {
    g_autoptr(GArray) paths = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(ChangePath)), 1);
    g_autoptr(GArray) stacks = g_array_new(FALSE, FALSE, sizeof(ChangeStack));
    Gathering gathering = {.comparison = comparison, .paths = paths, .stacks = stacks};
    g_autoptr(GTree) numbers = gathering.numbers =
        g_tree_new_with_data(compare_numbered, &gathering);
    if (keys_have(&comparison->keys, KEY_IMAGE))
        find_renamed(sides->profiles, comparison->per_run, gathering.renamed);
    pairing_drop_addresses(
        (const Profile *[]){sides->profiles[SIDE_BASE], sides->profiles[SIDE_NEW],
                            sides->variances[SIDE_BASE], sides->variances[SIDE_NEW]},
        4, gathering.renamed);
    for (gathering.side = 0; gathering.side < N_SIDES; gathering.side++)
        gather_profile(&gathering, sides->profiles[gathering.side]);
    if (comparison->is_inclusive)
        change_leads_find(comparison, paths, stacks);

    /* The store may have grown before the variances were read. */
    guint n_changes = comparison->changes->len;
    gathering.is_of_variances = true;
    for (gathering.side = 0; gathering.side < N_SIDES; gathering.side++)
        gather_profile(&gathering, sides->variances[gathering.side]);
    g_array_set_size(comparison->changes, n_changes);
}
