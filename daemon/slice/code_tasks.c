#include "daemon/slice/code_tasks.h"

typedef struct {
    const StackTree *stacks;
    GArray *pairs;
    GHashTable *known;
    /* The task, plus 1, that each was last seen with. Most repeats end here. */
    uint32_t *code_tasks, *frame_tasks;
} Finder;

G_STATIC_ASSERT(sizeof(void *) == sizeof(CodeTask));

static void add_pair(Finder *finder, uint32_t code, uint32_t task) {
    if (finder->code_tasks[code] == task + 1)
        return;
    finder->code_tasks[code] = task + 1;
    if (g_hash_table_add(finder->known, GSIZE_TO_POINTER((gsize)code << 32 | task)))
        g_array_append_vals(finder->pairs, &(CodeTask){code, task}, 1);
}

static void add_count(Finder *finder, const RecordCount *count) {
    uint32_t task = count->task, caller = count->caller;
    add_pair(finder, count->image, task);
    while (caller && finder->frame_tasks[caller] != task + 1) {
        const Frame *frame = stack_tree_frame(finder->stacks, caller);
        finder->frame_tasks[caller] = task + 1;
        if (!frame_is_function(frame))
            add_pair(finder, frame->image, task);
        caller = frame->caller;
    }
}

static guint pair_hash(gconstpointer pair) {
    return (guint)((gsize)pair * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

GArray *code_tasks_find(const JournalRecord *record, uint32_t n_codes) {
    const StackTree *stacks = record->stacks;
    g_autoptr(GHashTable) known = g_hash_table_new(pair_hash, NULL);
    g_autofree uint32_t *code_tasks = g_new0(uint32_t, n_codes + 1);
    g_autofree uint32_t *frame_tasks = g_new0(uint32_t, (size_t)stack_tree_size(stacks) + 1);
    Finder finder = {stacks, g_array_new(FALSE, FALSE, sizeof(CodeTask)), known, code_tasks,
                     frame_tasks};
    for (guint i = 0; i < record->counts->len; i++)
        add_count(&finder, &g_array_index(record->counts, RecordCount, i));
    return finder.pairs;
}
