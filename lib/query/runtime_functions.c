#include "lib/query/runtime_functions.h"

#define MOST_LABEL_FOLDERS 8 /* after that, a label has the whole path */

static Function *function_new(Profile *profile, const RuntimeFunction *content) {
    Function *function = g_new(Function, 1);
    *function = (Function){.linker_name = content->name,
                           .language = content->language,
                           .file = profile_intern(profile, content->file),
                           .first_line = content->first_line,
                           .is_unnamed = runtime_function_is_unnamed(content),
                           .name = g_strdup(content->name)};
    g_ptr_array_add(profile->functions, function);
    return function;
}

Image *runtime_functions_locate(Profile *profile, const StackTree *stacks, const Frame *frame,
                                uint64_t *offset) {
    const RuntimeFunction *content = stack_tree_function(stacks, frame);
    uint32_t number = function_table_add(profile->function_table, content);
    if (number == profile->runtime_functions->len)
        g_ptr_array_add(profile->runtime_functions,
                        function_new(profile, function_table_get(profile->function_table, number)));
    *offset = frame_of_function(number, frame_line(frame), frame_is_inlined(frame)).offset;
    return catalog_language_image(&profile->catalog, content->language);
}

Place runtime_functions_place(Profile *profile, uint64_t offset, bool with_line) {
    const Frame frame = {offset, FRAME_FUNCTION, 0};
    Function *function = profile->runtime_functions->pdata[frame_function(&frame)];
    bool has_line = with_line && function->file && frame_line(&frame);
    return (Place){.image = catalog_language_image(&profile->catalog, function->language),
                   .function = function,
                   .source_function = function,
                   .file = has_line ? function->file : NULL,
                   .line = has_line ? frame_line(&frame) : 0};
}

void runtime_functions_note_use(Profile *profile, uint64_t offset, const Task *task,
                                const Slice *slice, bool is_archived) {
    Function *function =
        profile->runtime_functions->pdata[frame_function(&(Frame){.offset = offset})];
    if (!function->use)
        function->use = g_memdup2(&(FunctionUse){.first_ns = INT64_MAX, .started_ms = INT64_MAX},
                                  sizeof(FunctionUse));
    FunctionUse *use = function->use;
    bool is_local = !is_archived && task->user.scope == USER_OF_HOST;
    user_set_add(&use->users, is_local ? task->user.uid : USER_ANYONE);
    use->first_ns = MIN(use->first_ns, slice->start_ns);
    use->started_ms =
        MIN(use->started_ms, task->started_ms ?: slice->start_ns / (int64_t)NS_PER_MS);
    use->ran_elsewhere |= is_archived || task->user.scope == USER_IN_CONTAINER;
}

static const char *path_tail(const char *path, unsigned n_folders) {
    for (const char *at = path + strlen(path); n_folders <= MOST_LABEL_FOLDERS && at > path; at--)
        if (at[-1] == '/' && n_folders-- == 0)
            return at;
    return path;
}

/* At level 0 the name alone, and then with one more part of the path at each. */
static char *label_at(const Function *function, unsigned level) {
    if (level == 0)
        return g_strdup(function->linker_name);
    const char *where =
        function->file ? path_tail(function->file, level - 1) : language_name(function->language);
    return function->first_line
               ? g_strdup_printf("%s (%s:%u)", function->linker_name, where, function->first_line)
               : g_strdup_printf("%s (%s)", function->linker_name, where);
}

void runtime_functions_label(Profile *profile, const GPtrArray *functions) {
    g_autoptr(GPtrArray) left = g_ptr_array_new();
    g_ptr_array_extend(left, (GPtrArray *)functions, NULL, NULL);
    for (unsigned level = 0; left->len > 0 && level <= MOST_LABEL_FOLDERS + 2; level++) {
        g_autoptr(GHashTable) is_shared = g_hash_table_new(NULL, NULL);
        for (guint i = 0; i < left->len; i++) {
            Function *function = left->pdata[i];
            g_autofree char *label = label_at(function, level);
            function->label = profile_intern(profile, label);
            bool is_known = g_hash_table_contains(is_shared, function->label);
            g_hash_table_insert(is_shared, (char *)function->label, GINT_TO_POINTER(is_known));
        }
        for (guint i = left->len; i-- > 0;)
            if (!g_hash_table_lookup(is_shared, ((Function *)left->pdata[i])->label))
                g_ptr_array_remove_index_fast(left, i);
    }
}

bool context_apply(const Context *context, const Query *query, Profile *profile, bool has_symbol,
                   Place *place) {
    Place own = runtime_functions_place(profile, context->function, true);
    bool is_named = !own.function->is_unnamed;
    if (query->functions_as_symbols) {
        *place = place_by_keys(&own, &query->keys);
        return is_named;
    }
    if (!keys_have(&query->keys, KEY_FUNCTION))
        return has_symbol || is_named;
    place->source_function = own.function;
    place->file = own.file;
    place->line = own.line;
    if (!keys_have(&query->keys, KEY_SYMBOL))
        return is_named;
    if (!has_symbol && context->is_direct)
        place->function = own.function;
    return has_symbol || (context->is_direct && is_named);
}
