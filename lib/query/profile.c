#include "lib/query/profile.h"

#include "lib/base/hash.h"
#include "lib/base/parallel.h"

#define ROWS_IN_A_JOB 256

bool keys_have(const Keys *keys, Key key) {
    for (size_t i = 0; i < keys->n; i++)
        if (keys->at[i] == key)
            return true;
    return false;
}

void keys_add(Keys *keys, Key key) {
    if (!keys_have(keys, key))
        keys->at[keys->n++] = key;
}

const char *function_name(Function *function) {
    if (!function || function->is_address)
        return NULL;
    return function->name = function->name ?: symbol_demangle(function->linker_name);
}

const char *function_label(Function *function) {
    return function && function->label ? function->label : function_name(function);
}

FunctionFacts function_facts(const Function *function, RuntimeFunction *runtime) {
    if (!function)
        return (FunctionFacts){0};
    *runtime = (RuntimeFunction){function->language, function->linker_name, function->file,
                                 function->first_line};
    return (FunctionFacts){.name = function->is_address ? NULL : function->linker_name,
                           .runtime = function->language ? runtime : NULL,
                           .id = function->image ? &function->image->id : NULL,
                           .paths = function->image ? function->image->all_paths : NULL,
                           .start = function->address};
}

/* Rows share functions, so the first thread to have a name sets it. */
static void demangle_some(size_t job, void *data) {
    const GPtrArray *rows = data;
    for (size_t i = job * ROWS_IN_A_JOB; i < MIN(rows->len, (job + 1) * ROWS_IN_A_JOB); i++) {
        Function *function = ((const Row *)rows->pdata[i])->place.function;
        if (!function || g_atomic_pointer_get(&function->name))
            continue;
        char *name = symbol_demangle(function->linker_name);
        if (!g_atomic_pointer_compare_and_exchange(&function->name, NULL, name))
            g_free(name);
    }
}

void rows_demangle(GPtrArray *rows) {
    parallel_run((ParallelJobs){.prepare = demangle_some, .data = rows},
                 (rows->len + ROWS_IN_A_JOB - 1) / ROWS_IN_A_JOB);
}

static void function_free(void *function) {
    g_free(((Function *)function)->name);
    g_free(((Function *)function)->use);
    g_free(function);
}

Profile *profile_new(void) {
    Profile *profile = g_new0(Profile, 1);
    coverage_init(&profile->coverage);
    catalog_init(&profile->catalog);
    profile->hosts = g_ptr_array_new_with_free_func(g_free);
    profile->events = g_array_new(FALSE, FALSE, sizeof(Event));
    profile->epochs = g_array_new(FALSE, FALSE, sizeof(Epoch));
    profile->waits.throttled = g_array_new(FALSE, FALSE, sizeof(ThrottledCgroup));
    profile->rows = g_ptr_array_new_with_free_func(g_free);
    profile->warnings = g_ptr_array_new_with_free_func(g_free);
    profile->idle_files = g_ptr_array_new_with_free_func(g_free);
    profile->notices = g_ptr_array_new_with_free_func(g_free);
    profile->strings = text_set_new();
    profile->names = g_string_chunk_new(64 * KIB);
    profile->origins = g_ptr_array_new_with_free_func(g_free);
    profile->functions = g_ptr_array_new_with_free_func(function_free);
    profile->address_functions = g_ptr_array_new();
    profile->runtime_functions = g_ptr_array_new();
    profile->function_table = function_table_new();
    profile->loops = g_ptr_array_new_with_free_func(g_free);
    return profile;
}

void profile_free(Profile *profile) {
    if (!profile)
        return;
    coverage_clear(&profile->coverage);
    catalog_clear(&profile->catalog);
    g_ptr_array_unref(profile->hosts);
    g_array_unref(profile->events);
    g_array_unref(profile->epochs);
    g_array_unref(profile->waits.throttled);
    g_ptr_array_unref(profile->rows);
    g_ptr_array_unref(profile->warnings);
    g_ptr_array_unref(profile->notices);
    g_hash_table_unref(profile->strings);
    g_string_chunk_free(profile->names);
    g_ptr_array_unref(profile->origins);
    g_ptr_array_unref(profile->functions);
    g_ptr_array_unref(profile->address_functions);
    g_ptr_array_unref(profile->runtime_functions);
    function_table_free(profile->function_table);
    g_ptr_array_unref(profile->loops);
    stacks_free(profile->stacks);
    g_ptr_array_unref(profile->idle_files);
    g_free(profile->unknown_files);
    g_free(profile->why_empty);
    g_free(profile->limits);
    g_free(profile->thinning);
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        filter_free(profile->filters[selector]);
    g_free(profile);
}

const char *profile_intern(Profile *profile, const char *text) {
    return text_set_intern(profile->strings, text);
}

void profile_label_addresses(Profile *profile) {
    /* From a base name to its one image, or to NULL if several have it. */
    g_autoptr(GHashTable) owners = g_hash_table_new(hash_text, g_str_equal);
    for (guint i = 0; i < profile->address_functions->len; i++) {
        const Image *image = ((const Function *)profile->address_functions->pdata[i])->image;
        const char *name = path_base(image->path ?: UNKNOWN_NAME);
        void *owner;
        bool is_shared = g_hash_table_lookup_extended(owners, name, NULL, &owner) && owner != image;
        g_hash_table_insert(owners, (char *)name, is_shared ? NULL : (Image *)image);
    }
    for (guint i = 0; i < profile->address_functions->len; i++) {
        Function *function = profile->address_functions->pdata[i];
        const Image *image = function->image;
        bool is_alone = g_hash_table_lookup(owners, path_base(image->path ?: UNKNOWN_NAME));
        g_autofree char *label =
            function_label_of_address(image->path, function->address, is_alone ? NULL : &image->id);
        function->label = function->linker_name = g_string_chunk_insert(profile->names, label);
    }
}

bool profile_has_weights(const Profile *profile) {
    for (guint i = 0; i < profile->events->len; i++)
        if (!profile_event(profile, i)->period || profile_event(profile, i)->scaled)
            return true;
    return profile->coverage.flags & SLICE_WAITS;
}

static int compare_names(const char *a, const char *b) {
    return a && b ? strcmp(a, b) : ORDER(!a, !b);
}

static int compare_images(const Image *a, const Image *b) {
    if (a == b)
        return 0;
    return compare_names(a->path, b->path) ?: memcmp(&a->id, &b->id, sizeof a->id);
}

static int compare_symbols(Function *a, Function *b) {
    if (a == b || !a || !b)
        return ORDER(!a, !b);
    if (a->is_address || b->is_address)
        return ORDER(a->is_address, b->is_address) ?: compare_images(a->image, b->image) ?: ORDER(a->address, b->address);
    return strcmp(function_name(a), function_name(b)) ?: strcmp(a->linker_name, b->linker_name) ?: ORDER(a->language, b->language) ?: compare_names(a->file, b->file) ?: ORDER(a->first_line, b->first_line);
}

/* As unsigned, the negative number that stands for the unknown comes last. */
static int compare_numbers(int32_t a, int32_t b) {
    return ORDER((uint32_t)a, (uint32_t)b);
}

static int compare_processes(const Origin *a, const Origin *b) {
    return compare_numbers(a->pid, b->pid)
               ?: compare_names(a->host->name, b->host->name)
                      ?: ORDER(a->born_ms, b->born_ms) ?: compare_names(a->app, b->app);
}

static int compare_by(const Row *a, const Row *b, Key key) {
    const Place *p = &a->place, *q = &b->place;
    const Origin *x = a->origin, *y = b->origin;
    switch (key) {
    case KEY_IMAGE:
        return compare_images(p->image, q->image);
    case KEY_SYMBOL:
        return compare_symbols(p->function, q->function);
    case KEY_FUNCTION:
        return compare_symbols(p->source_function, q->source_function);
    case KEY_EACH_SYMBOL:
        return p->function && q->function ? ORDER(p->function->address, q->function->address)
                                          : ORDER(!p->function, !q->function);
    case KEY_LINE:
        return compare_names(p->file, q->file) ?: ORDER(p->line, q->line);
    case KEY_ADDRESS:
        return ORDER(q->has_address, p->has_address) ?: ORDER(p->address, q->address);
    case KEY_LOOP:
        return loop_compare(p->loop, q->loop);
    case KEY_APP:
        return compare_names(x->app, y->app);
    case KEY_COMMAND:
        return compare_names(x->command, y->command);
    case KEY_USER:
        return compare_names(x->user, y->user) ?: ORDER((uint64_t)x->uid, (uint64_t)y->uid);
    case KEY_PARENT:
        return compare_names(x->parent, y->parent);
    case KEY_POD:
        return compare_names(x->pod, y->pod);
    case KEY_STATE:
        return compare_names(x->state, y->state);
    case KEY_PROCESS:
        return compare_processes(x, y);
    case KEY_THREAD:
        return compare_processes(x, y) ?: compare_numbers(x->tid, y->tid);
    case KEY_CPU:
        return compare_numbers(x->cpu, y->cpu);
    case KEY_CGROUP:
        return compare_names(x->cgroup, y->cgroup);
    case KEY_UNIT:
        return compare_names(x->unit, y->unit);
    case KEY_CONTAINER:
        return compare_names(x->container, y->container);
    case KEY_JOB:
        return compare_names(x->job, y->job);
    case KEY_RANK:
        return compare_numbers(x->rank, y->rank);
    case KEY_HOST:
        return compare_names(x->host->name, y->host->name);
    default:
        return ORDER(x->time_ns, y->time_ns);
    }
}

int row_compare(const Row *a, const Row *b, const Keys *keys) {
    int order = 0;
    for (size_t i = 0; i < keys->n && order == 0; i++)
        order = compare_by(a, b, keys->at[i]);
    return order;
}

static int compare_rows(const void *a, const void *b, void *keys) {
    return row_compare(*(Row *const *)a, *(Row *const *)b, keys);
}

GPtrArray *rows_sorted(const GPtrArray *rows, const Keys *keys) {
    GPtrArray *sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, (GPtrArray *)rows, NULL, NULL);
    g_ptr_array_sort_with_data(sorted, compare_rows, (void *)keys);
    return sorted;
}

Place place_by_keys(const Place *place, const Keys *keys) {
    Place kept = {.image = keys_have(keys, KEY_IMAGE) ? place->image : NULL,
                  .source_function = keys_have(keys, KEY_FUNCTION) ? place->source_function : NULL,
                  .loop = keys_have(keys, KEY_LOOP) ? place->loop : NULL};
    if (keys_have(keys, KEY_SYMBOL) || keys_have(keys, KEY_EACH_SYMBOL))
        kept.function = place->function;
    if (keys_have(keys, KEY_LINE)) {
        kept.file = place->file;
        kept.line = place->line;
    }
    if (keys_have(keys, KEY_ADDRESS)) {
        kept.address = place->address;
        kept.has_address = place->has_address;
    }
    return kept;
}

guint row_hash(const void *row) {
    return hash_bytes(row, offsetof(Row, amounts));
}

gboolean row_equal(const void *a, const void *b) {
    return memcmp(a, b, offsetof(Row, amounts)) == 0;
}

GPtrArray *rows_regroup(const Profile *profile, const GPtrArray *rows, const Keys *keys) {
    GPtrArray *sums = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) known = g_hash_table_new(row_hash, row_equal);
    Row *sum = NULL;
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        Row key = {row->origin, place_by_keys(&row->place, keys)};
        if (!sum || !row_equal(sum, &key))
            sum = g_hash_table_lookup(known, &key);
        if (!sum) {
            sum = g_malloc0(sizeof key + profile->events->len * sizeof(Amount));
            *sum = key;
            g_ptr_array_add(sums, sum);
            g_hash_table_add(known, sum);
        }
        for (guint e = 0; e < profile->events->len; e++)
            amount_add(&sum->amounts[e], row->amounts[e]);
    }
    return sums;
}

static int compare_hotness(const void *a, const void *b) {
    const Image *x = *(Image *const *)a, *y = *(Image *const *)b;
    return ORDER(y->samples, x->samples) ?: compare_images(x, y);
}

static GPtrArray *list_images(const Profile *profile, bool with_callers) {
    GPtrArray *images = g_ptr_array_new();
    for (guint i = 0; i < profile->catalog.images->len; i++) {
        Image *image = profile->catalog.images->pdata[i];
        if (image->samples || (with_callers && image->in_stacks))
            g_ptr_array_add(images, image);
    }
    g_ptr_array_sort(images, compare_hotness);
    return images;
}

GPtrArray *profile_sampled_images(const Profile *profile) {
    return list_images(profile, false);
}

GPtrArray *profile_shown_images(const Profile *profile) {
    return list_images(profile, true);
}
