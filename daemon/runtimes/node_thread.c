#include "daemon/runtimes/node_thread.h"

#include <xxhash.h>

#include "lib/base/hash.h"
#include "lib/base/order.h"
#include "lib/unwind/cfi.h"

#define SPANS 8
#define COLLECTIONS_BRIDGED_MAX 2
#define WANTS_MAX 1024
#define LEAVES_MAX 16384
#define ENTRY_BYTES 64 /* of a tree or a hash table */
#define WANT_MAX_BYTES ((3 + V8_HINTS) * VARINT_MAX_BYTES)
#define HEADER_MAX_BYTES (10 * VARINT_MAX_BYTES)

typedef struct {
    uint64_t first_ns, last_ns;
    uint32_t n_collections;
} QuietSpan;

typedef struct {
    uint64_t address;
    uint64_t identity; /* of its code; 0 for a builtin, which never changes */
    V8Leaf leaf;
} KnownLeaf;

typedef struct {
    uint64_t time_ns, start, size, hash;
} WantedStack;

struct NodeThread {
    pid_t tid;
    uint64_t heap, script_list;
    QuietSpan spans[SPANS]; /* the latest first */
    unsigned n_spans;
    QuietSpan waited;    /* the moment of the last sample whose stack was found unchanged */
    uint64_t checked_ns; /* that of the last whose stack was checked */
    uint64_t failed_ns;  /* samples up to then will get no look */

    GTree *objects; /* which do not overlap */
    GHashTable *scripts, *leaves;
    size_t bytes, *total_bytes;

    bool wants_look;
    GTree *wants; /* of NodeFrame */
    GHashTable *wanted_leaves;
    WantedStack wanted_stack;
    uint64_t asked_stack_ns;
};

static int compare_objects(gconstpointer a, gconstpointer b, G_GNUC_UNUSED void *data) {
    const NodeObject *left = a, *right = b;
    return left->start + left->size <= right->start ? -1
                                                    : right->start + right->size <= left->start;
}

static int compare_frames(gconstpointer a, gconstpointer b, G_GNUC_UNUSED void *data) {
    return ORDER(((const NodeFrame *)a)->address, ((const NodeFrame *)b)->address);
}

static guint hash_address(gconstpointer address) {
    return hash_pair(GPOINTER_TO_SIZE(address), 0) >> 32;
}

static void object_free(void *data) {
    NodeObject *object = data;
    node_places_free(object->places);
    g_free(object);
}

static void set_bytes(NodeThread *thread, size_t bytes) {
    *thread->total_bytes += bytes - thread->bytes;
    thread->bytes = bytes;
}

static GTree *wants_new(void) {
    return g_tree_new_full(compare_frames, NULL, g_free, NULL);
}

NodeThread *node_thread_new(pid_t tid, size_t *total_bytes) {
    NodeThread *thread = g_new(NodeThread, 1);
    *thread = (NodeThread){
        .tid = tid,
        .objects = g_tree_new_full(compare_objects, NULL, object_free, NULL),
        .scripts = node_scripts_new(),
        .leaves = g_hash_table_new_full(hash_uint64, g_int64_equal, g_free, NULL),
        .wants = wants_new(),
        .wanted_leaves = g_hash_table_new(hash_address, NULL),
    };
    thread->total_bytes = total_bytes;
    return thread;
}

void node_thread_free(NodeThread *thread) {
    set_bytes(thread, 0);
    g_tree_unref(thread->objects);
    g_hash_table_unref(thread->scripts);
    g_hash_table_unref(thread->leaves);
    g_tree_unref(thread->wants);
    g_hash_table_unref(thread->wanted_leaves);
    g_free(thread);
}

size_t node_thread_bytes(const NodeThread *thread) {
    return thread->bytes;
}

void node_thread_forget(NodeThread *thread) {
    g_tree_unref(thread->objects);
    thread->objects = g_tree_new_full(compare_objects, NULL, object_free, NULL);
    g_hash_table_remove_all(thread->scripts);
    g_hash_table_remove_all(thread->leaves);
    set_bytes(thread, 0);
}

static NodeObject *object_at(const NodeThread *thread, uint64_t address) {
    return g_tree_lookup(thread->objects, &(NodeObject){.start = address, .size = 1});
}

static const QuietSpan *span_at(const NodeThread *thread, uint64_t time_ns) {
    if (time_ns == thread->waited.first_ns)
        return &thread->waited;
    for (const QuietSpan *span = thread->spans; span < thread->spans + thread->n_spans; span++)
        if (span->first_ns <= time_ns)
            return time_ns <= span->last_ns ? span : NULL;
    return NULL;
}

bool node_thread_check_stack(NodeThread *thread, uint64_t time_ns, uint64_t start,
                             const uint8_t *bytes, size_t size) {
    if (span_at(thread, time_ns) || time_ns <= MAX(thread->checked_ns, thread->failed_ns))
        return true;
    if (time_ns > thread->wanted_stack.time_ns)
        thread->wanted_stack = (WantedStack){time_ns, start, size, XXH3_64bits(bytes, size)};
    thread->wants_look = true;
    return false;
}

/* Whether it is still there, unless the next look shows a collection. */
static bool is_current(const NodeThread *thread, const NodeObject *object) {
    return object && object->is_alive && object->n_collections == thread->spans[0].n_collections;
}

static void want(NodeThread *thread, const NodeFrame *frame, const NodeObject *object) {
    thread->wants_look = true;
    if (is_current(thread, object) || g_tree_nnodes(thread->wants) >= WANTS_MAX)
        return;
    /* The latest sample's closure is the likeliest to be still in place. */
    NodeFrame *copy = g_memdup2(frame, sizeof *frame);
    g_tree_replace(thread->wants, copy, copy);
}

bool node_thread_find(NodeThread *thread, const NodeFrame *frame, uint64_t time_ns,
                      const NodeObject **proven) {
    NodeObject *object = object_at(thread, frame->address);
    const QuietSpan *span = span_at(thread, time_ns);
    bool is_read_since = object && time_ns <= object->read_ns;
    *proven = NULL;
    if (object &&
        (object->kind == V8_NOTHING || (object->kind == V8_BYTECODE) != frame->is_bytecode))
        object = NULL;
    if (object && span && span->n_collections == object->n_collections &&
        (object->is_alive || is_read_since)) {
        object->is_alive |= !frame->is_guess;
        *proven = object;
    } else if (object && is_read_since && object->since_ns <= time_ns) {
        *proven = object;
    } else if (!is_read_since && time_ns > thread->failed_ns) {
        want(thread, frame, time_ns > thread->spans[0].last_ns ? object : NULL);
        return false;
    }
    return true;
}

static void want_leaf(NodeThread *thread, uint64_t address, bool is_builtin) {
    thread->wants_look = true;
    if (g_hash_table_size(thread->wanted_leaves) < WANTS_MAX)
        g_hash_table_add(thread->wanted_leaves, GSIZE_TO_POINTER(2 * address + is_builtin));
}

void node_thread_want_leaf(NodeThread *thread, uint64_t address) {
    const KnownLeaf *known = g_hash_table_lookup(thread->leaves, &address);
    const NodeObject *code = object_at(thread, address);
    if (!known || !code || known->identity != code->identity)
        want_leaf(thread, address, false);
}

bool node_thread_find_leaf(NodeThread *thread, const NodeFrame *frame, uint64_t time_ns,
                           const NodeObject *code, V8Leaf *leaf) {
    const KnownLeaf *known = g_hash_table_lookup(thread->leaves, &frame->address);
    bool is_known = known && known->identity == (code ? code->identity : 0);
    *leaf = is_known ? known->leaf : (V8Leaf){.kind = V8_LEAF_UNKNOWN};
    if (is_known || time_ns <= thread->failed_ns)
        return true;
    want_leaf(thread, frame->address, !code);
    if (code)
        want(thread, frame, code);
    return false;
}

bool node_thread_has_question(const NodeThread *thread) {
    return thread->wants_look;
}

static void put_keys(GHashTable *table, size_t room, GString *question) {
    g_autoptr(GString) keys = g_string_new(NULL);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, table);
    for (void *key;
         keys->len + VARINT_MAX_BYTES <= room && g_hash_table_iter_next(&iter, &key, NULL);)
        put_varint(keys, GPOINTER_TO_SIZE(key));
    put_span(question, keys->str, keys->len);
}

void node_thread_ask(NodeThread *thread, uint64_t search_max, size_t room, GString *question) {
    if (room < 2 * (HEADER_MAX_BYTES + WANT_MAX_BYTES))
        return;
    size_t end = question->len + room - HEADER_MAX_BYTES;
    put_varint(question, (uint64_t)thread->tid);
    put_varint(question, thread->heap);
    put_varint(question, thread->script_list);
    put_varint(question, search_max);
    put_varint(question, thread->wanted_stack.start);
    put_varint(question, thread->wanted_stack.size);
    put_varint(question, thread->wanted_stack.hash);
    put_keys(thread->scripts, g_tree_nnodes(thread->wants) > 0 ? room / 4 : 0, question);
    put_keys(thread->wanted_leaves, room / 8, question);
    g_autoptr(GString) wants = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(thread->wants);
         node && question->len + wants->len + WANT_MAX_BYTES <= end;
         node = g_tree_node_next(node)) {
        const NodeFrame *frame = g_tree_node_key(node);
        const NodeObject *known = object_at(thread, frame->address);
        put_varint(wants, frame->is_bytecode);
        put_varint(wants, frame->address);
        put_varint(wants, known ? known->identity : 0);
        put_varint(wants, known ? known->function : 0);
        for (size_t i = 0; i < G_N_ELEMENTS(frame->slots); i++)
            put_varint(wants, frame->slots[i]);
    }
    put_span(question, wants->str, wants->len);

    thread->wants_look = false;
    thread->asked_stack_ns = thread->wanted_stack.time_ns;
    thread->wanted_stack = (WantedStack){0};
    g_tree_unref(thread->wants);
    thread->wants = wants_new();
    g_hash_table_remove_all(thread->wanted_leaves);
}

bool node_answer_next(Cursor *in, NodeAnswer *answer) {
    answer->tid = (pid_t)cursor_below(in, INT32_MAX);
    answer->outcome = cursor_below(in, V8_N_OUTCOMES);
    answer->heap = cursor_varint(in);
    answer->script_list = cursor_varint(in);
    answer->n_collections = cursor_below(in, UINT32_MAX);
    answer->time_ns = cursor_varint(in);
    answer->n_searched = cursor_varint(in);
    answer->cpu_ns = cursor_varint(in);
    answer->has_same_stack = cursor_varint(in);
    answer->scripts = cursor_span(in);
    answer->objects = cursor_span(in);
    answer->leaves = cursor_span(in);
    return !in->failed;
}

static void take_look(NodeThread *thread, const NodeAnswer *answer) {
    QuietSpan *latest = thread->spans;
    if (thread->n_spans == 0 || latest->n_collections != answer->n_collections) {
        memmove(latest + 1, latest, (SPANS - 1) * sizeof *latest);
        thread->n_spans = MIN(thread->n_spans + 1, SPANS);
        latest->first_ns = answer->n_collections > 0 || thread->n_spans > 1 ? answer->time_ns : 0;
        latest->n_collections = answer->n_collections;
    }
    latest->last_ns = answer->time_ns;
    thread->checked_ns = MAX(thread->checked_ns, thread->asked_stack_ns);
    if (answer->has_same_stack)
        thread->waited =
            (QuietSpan){thread->asked_stack_ns, thread->asked_stack_ns, answer->n_collections};
}

static void read_again(NodeObject *object, const NodeObject *found) {
    if (found->n_collections - object->n_collections > COLLECTIONS_BRIDGED_MAX)
        object->since_ns = found->read_ns;
    object->is_alive &= found->n_collections == object->n_collections;
    object->n_collections = found->n_collections;
    object->read_ns = found->read_ns;
    object->function = found->function;
}

static void take_object(NodeThread *thread, NodeObject *found, Cursor places) {
    NodeObject *known = g_tree_lookup(thread->objects, found);
    if (known && known->identity == found->identity && known->start == found->start &&
        known->size == found->size) {
        read_again(known, found);
        return;
    }
    for (; known; known = g_tree_lookup(thread->objects, found)) {
        set_bytes(thread, thread->bytes - known->bytes);
        g_tree_remove(thread->objects, known);
    }
    if (found->kind == V8_BYTECODE || found->kind == V8_BASELINE || found->kind == V8_OPTIMIZED) {
        found->places = node_places_new(places, thread->scripts, &found->bytes);
        if (!found->places && cursor_left(&places) == 0)
            return; /* it was forgotten while the reader worked, and will be wanted again */
        if (!found->places) {
            found->kind = V8_NOTHING;
            found->identity = 0;
        }
    }
    NodeObject *object = g_memdup2(found, sizeof *found);
    g_tree_insert(thread->objects, object, object);
    set_bytes(thread, thread->bytes + object->bytes);
}

static void take_objects(NodeThread *thread, const NodeAnswer *answer) {
    for (Cursor in = answer->objects; thread->bytes <= NODE_THREAD_BYTES_MAX;) {
        NodeObject found = {
            .since_ns = answer->time_ns,
            .read_ns = answer->time_ns,
            .n_collections = answer->n_collections,
            .bytes = sizeof found + ENTRY_BYTES,
        };
        found.kind = cursor_below(&in, V8_N_OBJECT_KINDS);
        found.start = cursor_below(&in, INT64_MAX);
        found.size = cursor_below(&in, INT32_MAX);
        found.identity = cursor_varint(&in);
        found.function = cursor_varint(&in);
        found.mark = cursor_below(&in, INT32_MAX);
        Cursor places = cursor_span(&in);
        if (in.failed || found.size == 0)
            return;
        take_object(thread, &found, places);
    }
}

/* A leaf in generated code counts only if that code is known to have been there at this look. */
static void take_leaves(NodeThread *thread, const NodeAnswer *answer) {
    const size_t leaf_bytes = sizeof(KnownLeaf) + ENTRY_BYTES;
    if (g_hash_table_size(thread->leaves) >= LEAVES_MAX) {
        set_bytes(thread, thread->bytes - g_hash_table_size(thread->leaves) * leaf_bytes);
        g_hash_table_remove_all(thread->leaves);
    }
    for (Cursor in = answer->leaves;;) {
        uint64_t key = cursor_varint(&in);
        bool is_builtin = key % 2;
        KnownLeaf known = {.address = key / 2};
        known.leaf.kind = cursor_below(&in, V8_N_LEAF_KINDS);
        known.leaf.base = cursor_below(&in, CFI_REGISTERS);
        known.leaf.offset = (int32_t)cursor_signed(&in);
        known.leaf.sp_change = (int32_t)cursor_signed(&in);
        if (in.failed || thread->bytes > 2 * NODE_THREAD_BYTES_MAX)
            return;
        const NodeObject *code = is_builtin ? NULL : object_at(thread, known.address);
        if (code && answer->outcome == V8_READ &&
            (is_current(thread, code) || code->read_ns == answer->time_ns))
            known.identity = code->identity;
        if ((is_builtin || known.identity) &&
            g_hash_table_add(thread->leaves, g_memdup2(&known, sizeof known)))
            set_bytes(thread, thread->bytes + leaf_bytes);
    }
}

void node_thread_take(NodeThread *thread, const NodeAnswer *answer) {
    if (answer->outcome == V8_FAILED) {
        thread->failed_ns = answer->time_ns;
    } else {
        thread->heap = answer->heap;
        thread->script_list = answer->script_list;
    }
    if (answer->outcome == V8_READ) {
        take_look(thread, answer);
        size_t room = NODE_THREAD_BYTES_MAX - MIN(thread->bytes, NODE_THREAD_BYTES_MAX);
        set_bytes(thread, thread->bytes + node_scripts_add(thread->scripts, answer->scripts, room));
        take_objects(thread, answer);
    }
    take_leaves(thread, answer);
}
