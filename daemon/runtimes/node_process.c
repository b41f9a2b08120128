#include "daemon/runtimes/node_process.h"

#include "daemon/workers/jobs.h"
#include "kernel-interface/kernel.h"
#include "lib/base/hash.h"

#define LAYOUTS_MAX 64
#define REASON_MAX_BYTES 200
#define RETRY_NS NS_PER_SECOND
/* Samples after the last look are lost when a process ends, and some are lost between two looks
 * with a collection. So rings are drained sooner while it is new, or collects often. */
#define NEW_FOR_NS (10 * NS_PER_SECOND)
#define OFTEN_NS (4 * NS_PER_SECOND)
#define LOOKS_PER_COLLECTION 8

/* Refills at a steady rate, up to `most`. */
typedef struct {
    uint64_t most, per_second;
} Ration;

static const Ration reader_ns = {2 * NS_PER_SECOND, 50 * NS_PER_MS};
static const Ration searched_functions = {1000000, 2000};

typedef struct {
    GHashTable *layouts; /* by ImageId */
    GHashTable *threads; /* of all processes */
    size_t bytes;
} Node;

typedef struct {
    ImageId image;
    V8Layout layout;
    bool has_v8;
} KnownLayout;

typedef struct {
    Node *node;
    NodeThread *thread;
    uint64_t born_ns; /* tells it from a later thread with that number */
    uint64_t polled_ns;
    uint64_t n_collections, collected_ns;
} ThreadEntry;

typedef struct {
    V8Layout *layout;
    GHashTable *threads; /* from a tid to its ThreadEntry */
    uint64_t failed_ns;  /* samples up to then get no answer */
    uint64_t new_until_ns, often_until_ns;
    uint64_t between_collections_ns;
    uint64_t used_ns, used_searches, refilled_ns;
} NodeProcess;

void *node_start(G_GNUC_UNUSED Runtimes *runtimes) {
    Node *node = g_new0(Node, 1);
    node->layouts = g_hash_table_new_full(hash_id, image_id_equal, g_free, NULL);
    node->threads = g_hash_table_new(NULL, NULL);
    return node;
}

void node_stop(void *shared) {
    Node *node = shared;
    g_hash_table_unref(node->layouts);
    g_hash_table_unref(node->threads);
    g_free(node);
}

static void thread_entry_free(void *data) {
    ThreadEntry *entry = data;
    g_hash_table_remove(entry->node->threads, entry->thread);
    node_thread_free(entry->thread);
    g_free(entry);
}

void node_process_free(RuntimeProcess *process) {
    NodeProcess *state = process->state;
    if (!state)
        return;
    g_hash_table_unref(state->threads);
    g_free(state->layout);
    g_free(state);
}

static bool has_image(const MappedCode *code) {
    return code->kind == IMAGE_FILE && code->check.state == MAPPED_CODE_SETTLED;
}

static void recall_layout(RuntimeProcess *process) {
    NodeProcess *state = process->state;
    const Node *node = process->shared;
    const MappedCode *code = process->file.code;
    const KnownLayout *known =
        has_image(code) ? g_hash_table_lookup(node->layouts, &code->id) : NULL;
    if (known && known->has_v8)
        state->layout = g_memdup2(&known->layout, sizeof known->layout);
    else if (known)
        runtime_refuse(process, NULL);
}

void node_process_note_sample(RuntimeProcess *process, uint64_t time_ns) {
    NodeProcess *state = process->state;
    if (!state) {
        state = process->state = g_new0(NodeProcess, 1);
        state->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_entry_free);
        const Process *tracked = runtime_process(process);
        state->new_until_ns = tracked ? tracked->changed_ns + NEW_FOR_NS : 0;
    }
    if (!state->layout && !process->is_asking)
        recall_layout(process);
    if (time_ns < state->new_until_ns)
        runtime_hurry(process, 0);
    else if (time_ns < state->often_until_ns)
        runtime_hurry(process, state->between_collections_ns / LOOKS_PER_COLLECTION);
}

const V8Layout *node_process_layout(const RuntimeProcess *process) {
    return ((const NodeProcess *)process->state)->layout;
}

NodeThread *node_process_thread(RuntimeProcess *process, pid_t tid) {
    NodeProcess *state = process->state;
    Node *node = process->shared;
    ThreadEntry *entry = g_hash_table_lookup(state->threads, GINT_TO_POINTER(tid));
    if (!entry && g_hash_table_size(state->threads) < NODE_THREADS_PER_PROCESS_MAX) {
        entry = g_new(ThreadEntry, 1);
        *entry = (ThreadEntry){.node = node, .thread = node_thread_new(tid, &node->bytes)};
        g_hash_table_insert(state->threads, GINT_TO_POINTER(tid), entry);
        g_hash_table_add(node->threads, entry->thread);
    }
    return entry ? entry->thread : NULL;
}

static void refill(const Ration *ration, uint64_t *used, uint64_t elapsed_ms) {
    *used -= MIN(*used, elapsed_ms * ration->per_second / 1000);
}

bool node_process_will_ask(RuntimeProcess *process, uint64_t time_ns) {
    NodeProcess *state = process->state;
    if (time_ns > state->refilled_ns + NS_PER_SECOND) {
        uint64_t elapsed_ms = (time_ns - state->refilled_ns) / NS_PER_MS;
        refill(&reader_ns, &state->used_ns, elapsed_ms);
        refill(&searched_functions, &state->used_searches, elapsed_ms);
        state->refilled_ns = time_ns;
    }
    if (process->has_ended)
        return process->is_asking;
    if (time_ns <= state->failed_ns || state->used_ns >= reader_ns.most)
        return false;
    runtime_want_poll(process);
    return true;
}

/* Drops what is known of threads that have ended, unless a sample of theirs waits. */
static void follow_threads(NodeProcess *state, const Process *tracked) {
    uint64_t now_ns = kernel_monotonic_ns();
    for (const GList *link = tracked->threads.head; link; link = link->next) {
        const Thread *thread = link->data;
        ThreadEntry *entry = g_hash_table_lookup(state->threads, GINT_TO_POINTER(thread->tid));
        if (!entry)
            continue;
        if (entry->polled_ns && entry->born_ns != thread->born_ns) {
            g_hash_table_remove(state->threads, GINT_TO_POINTER(thread->tid));
            continue;
        }
        entry->born_ns = thread->born_ns;
        entry->polled_ns = now_ns;
    }
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, state->threads);
    for (ThreadEntry *entry; g_hash_table_iter_next(&iter, NULL, (void **)&entry);)
        if (entry->polled_ns != now_ns && !node_thread_has_question(entry->thread))
            g_hash_table_iter_remove(&iter);
}

void node_process_poll(RuntimeProcess *process) {
    NodeProcess *state = process->state;
    const Process *tracked = runtime_process(process);
    if (!tracked)
        return;
    g_autoptr(GString) question = g_string_new(NULL);
    put_varint(question, state->layout ? V8_ASK_THREADS : V8_ASK_LAYOUT);
    if (!state->layout) {
        runtime_ask(process, NEEDS_FILE, question->str, question->len);
        return;
    }
    put_bytes(question, state->layout, sizeof *state->layout);
    follow_threads(state, tracked);
    uint64_t search_max =
        searched_functions.most - MIN(state->used_searches, searched_functions.most);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, state->threads);
    for (ThreadEntry *entry; g_hash_table_iter_next(&iter, NULL, (void **)&entry);) {
        if (node_thread_bytes(entry->thread) > NODE_THREAD_BYTES_MAX)
            node_thread_forget(entry->thread);
        if (node_thread_has_question(entry->thread))
            node_thread_ask(entry->thread, search_max / 4,
                            RUNTIME_QUESTION_BYTES_MAX - question->len, question);
    }
    runtime_ask(process, NEEDS_MEMORY, question->str, question->len);
}

static bool take_layout(RuntimeProcess *process, Cursor in) {
    Node *node = process->shared;
    KnownLayout known = {process->file.code->id, .has_v8 = cursor_varint(&in)};
    Cursor reason = known.has_v8 ? cursor_over(NULL, 0) : cursor_span(&in);
    if (known.has_v8)
        cursor_copy(&in, &known.layout, sizeof known.layout);
    if (in.failed || known.layout.fields[V8_BYTECODE_REGISTER] >= CFI_REGISTERS ||
        known.layout.fields[V8_BYTECODE_OFFSET_REGISTER] >= CFI_REGISTERS)
        return false;
    if (g_hash_table_size(node->layouts) == LAYOUTS_MAX)
        g_hash_table_remove_all(node->layouts);
    if (has_image(process->file.code))
        g_hash_table_add(node->layouts, g_memdup2(&known, sizeof known));
    g_autofree char *why =
        g_strndup((const char *)reason.at, MIN(cursor_left(&reason), REASON_MAX_BYTES));
    if (known.has_v8)
        ((NodeProcess *)process->state)->layout = g_memdup2(&known.layout, sizeof known.layout);
    else
        runtime_refuse(process,
                       *why ? g_strcanon(why, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS " .,'", '?')
                            : NULL);
    return true;
}

static void keep_to_cap(Node *node) {
    while (node->bytes > NODE_BYTES_MAX) {
        NodeThread *largest = NULL;
        GHashTableIter iter;
        g_hash_table_iter_init(&iter, node->threads);
        for (void *thread; g_hash_table_iter_next(&iter, &thread, NULL);)
            if (!largest || node_thread_bytes(thread) > node_thread_bytes(largest))
                largest = thread;
        node_thread_forget(largest);
    }
}

static bool take_threads(RuntimeProcess *process, Cursor in) {
    NodeProcess *state = process->state;
    uint64_t now_ns = kernel_monotonic_ns();
    for (NodeAnswer answer; cursor_left(&in) > 0 && node_answer_next(&in, &answer);) {
        ThreadEntry *entry = g_hash_table_lookup(state->threads, GINT_TO_POINTER(answer.tid));
        if (!entry)
            return false;
        answer.time_ns = CLAMP(answer.time_ns, process->asked_ns, now_ns);
        state->used_ns += MIN(answer.cpu_ns, NS_PER_SECOND);
        state->used_searches += MIN(answer.n_searched, searched_functions.most);
        if (answer.outcome == V8_READ && answer.n_collections != entry->n_collections) {
            if (now_ns < entry->collected_ns + OFTEN_NS) {
                state->often_until_ns = now_ns + OFTEN_NS;
                state->between_collections_ns =
                    (now_ns - entry->collected_ns) / (answer.n_collections - entry->n_collections);
            }
            entry->n_collections = answer.n_collections;
            entry->collected_ns = now_ns;
        }
        node_thread_take(entry->thread, &answer);
        keep_to_cap(process->shared);
    }
    return !in.failed;
}

void node_process_answered(RuntimeProcess *process, JobOutcome outcome, GBytes *answer) {
    NodeProcess *state = process->state;
    Cursor in = answer ? cursor_over(g_bytes_get_data(answer, NULL), g_bytes_get_size(answer))
                       : cursor_over(NULL, 0);
    if (outcome != JOB_DONE ||
        !(state->layout ? take_threads(process, in) : take_layout(process, in)))
        state->failed_ns = kernel_monotonic_ns() + RETRY_NS;
}
