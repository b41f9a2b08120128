#include "lib/v8/v8_reader.h"

#include <sched.h>
#include <time.h>
#include <xxhash.h>

#include "lib/format/bytes.h"
#include "lib/v8/v8_code.h"
#include "lib/v8/v8_leaf.h"

#define PAUSE_STEP_US 4000
#define PAUSE_STEPS_MAX 5 /* for one question */

typedef struct {
    bool is_bytecode;
    uint64_t address, identity, hints[V8_HINTS];
} Want;

/* One thread's part of a question, and of its answer. */
typedef struct {
    V8Heap heap;
    V8Functions functions;
    pid_t tid;
    uint64_t heap_address;
    uint64_t stack_start, stack_size, stack_hash;
    Cursor known_scripts, leaves, wants;
    size_t room;
    GHashTable *sent_scripts;
    GString *scripts_out, *objects_out, *leaves_out;
    uint32_t n_collections;
    uint64_t time_ns;
    bool has_same_stack;
} Thread;

static uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool next_want(Cursor *wants, Want *want) {
    want->is_bytecode = cursor_varint(wants);
    want->address = cursor_varint(wants);
    want->identity = cursor_varint(wants);
    for (size_t i = 0; i < V8_HINTS; i++)
        want->hints[i] = cursor_varint(wants);
    return !wants->failed;
}

static bool send_script(uint64_t script, void *data) {
    Thread *thread = data;
    V8Heap *heap = &thread->heap;
    uint32_t id = v8_script_id(heap, script);
    while (cursor_left(&thread->known_scripts) > 0)
        g_hash_table_add(thread->sent_scripts,
                         GUINT_TO_POINTER(cursor_varint(&thread->known_scripts)));
    if (g_hash_table_contains(thread->sent_scripts, GUINT_TO_POINTER(id)))
        return true;
    int32_t first_line;
    GString *out = thread->scripts_out;
    g_autofree char *file = out->len < 2 * V8_ANSWER_BYTES ? v8_script_file(heap, script) : NULL;
    g_autoptr(GArray) starts = file ? v8_script_lines(heap, script, &first_line) : NULL;
    if (!file || process_memory_is_spent(heap->memory))
        return false;
    put_varint(out, id);
    put_span(out, file, strlen(file));
    put_signed(out, first_line);
    put_varint(out, starts ? 1 + starts->len : 0);
    for (guint i = 0; starts && i < starts->len; i++)
        put_varint(out, g_array_index(starts, uint32_t, i) -
                            (i > 0 ? g_array_index(starts, uint32_t, i - 1) : 0));
    return g_hash_table_add(thread->sent_scripts, GUINT_TO_POINTER(id));
}

static void put_objects(Thread *thread) {
    g_autoptr(GString) places = g_string_new(NULL);
    GString *out = thread->objects_out;
    V8Object object = {0};
    for (Want want;
         out->len + thread->scripts_out->len < thread->room && next_want(&thread->wants, &want);) {
        if (want.address - object.start < object.size)
            continue;
        /* A block that was read for an earlier want may be older than what now lies in it. */
        process_memory_forget(thread->heap.memory);
        object = v8_object_find(&thread->functions, want.is_bytecode, want.address, want.hints);
        g_string_truncate(places, 0);
        if (object.function && object.identity != want.identity &&
            (!v8_object_put_places(&thread->heap, &object, send_script, thread, places) ||
             places->len > V8_ANSWER_BYTES)) {
            object = (V8Object){.kind = V8_NOTHING, .start = want.address, .size = 1};
            g_string_truncate(places, 0);
        }
        uint64_t facts[] = {object.kind,     object.start,    object.size,
                            object.identity, object.function, object.mark};
        for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
            put_varint(out, facts[i]);
        put_span(out, places->str, places->len);
    }
}

static void put_leaves(Thread *thread) {
    GString *out = thread->leaves_out;
    while (cursor_left(&thread->leaves) > 0) {
        uint64_t key = cursor_varint(&thread->leaves);
        V8Leaf leaf = v8_leaf_find(thread->heap.memory, V8_INSTRUCTION_SET, key / 2, key % 2);
        put_varint(out, key);
        put_varint(out, leaf.kind);
        put_varint(out, leaf.base);
        put_signed(out, leaf.offset);
        put_signed(out, leaf.sp_change);
    }
}

static bool has_same_stack(Thread *thread) {
    g_autoptr(GBytes) bytes = v8_bytes(&thread->heap, thread->stack_start, thread->stack_size);
    Cursor stack = v8_cursor(bytes);
    return cursor_left(&stack) > 0 &&
           XXH3_64bits(stack.at, cursor_left(&stack)) == thread->stack_hash;
}

/* The page of any object of the thread's frames leads to its heap. */
static bool find_heap(Thread *thread) {
    V8Heap *heap = &thread->heap;
    Cursor wants = thread->wants;
    Want want;
    for (unsigned n = 0; !thread->functions.list_root && n < 16 && next_want(&wants, &want); n++) {
        uint64_t start, object = want.is_bytecode ? v8_as(heap, want.address, V8_TYPE_BYTECODE)
                                                  : v8_code_at(heap, want.address, &start);
        thread->heap_address = object ? v8_heap_of(heap, object) : 0;
        if (thread->heap_address)
            thread->functions.list_root = v8_find_script_list(heap, thread->heap_address);
    }
    memset(heap->maps, 0, sizeof heap->maps);
    return thread->functions.list_root;
}

/* Everything is read between two looks at the count of collections. A worker thread's isolate ends
 * with it, and the next one may get the same addresses, so the thread must still exist. */
static V8Outcome read_thread(Thread *thread, unsigned *pauses_left) {
    if (!find_heap(thread))
        return V8_FAILED;
    V8Heap *heap = &thread->heap;
    V8HeapState state;
    while ((state = v8_heap_state(heap, thread->heap_address, &thread->n_collections)) ==
               V8_HEAP_COLLECTING &&
           *pauses_left > 0) {
        --*pauses_left;
        g_usleep(PAUSE_STEP_US);
    }
    uint32_t n_later = thread->n_collections;
    thread->time_ns = clock_ns(CLOCK_MONOTONIC);
    if (state == V8_HEAP_QUIET) {
        thread->has_same_stack = has_same_stack(thread);
        put_leaves(thread);
        put_objects(thread);
        process_memory_set_budget(heap->memory, PROCESS_MEMORY_BUDGET_BYTES / 4);
        state = v8_heap_state(heap, thread->heap_address, &n_later);
    }
    if (state == V8_HEAP_UNREADABLE || sched_getscheduler(thread->tid) < 0)
        return V8_FAILED;
    return state == V8_HEAP_QUIET && n_later == thread->n_collections ? V8_READ : V8_BUSY;
}

static void answer_thread(ProcessMemory *memory, const V8Layout *layout, Cursor *question,
                          unsigned *pauses_left, GString *answer) {
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GHashTable) sent_scripts = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) scripts = g_string_new(NULL), objects = g_string_new(NULL),
                       leaves = g_string_new(NULL);
    Thread thread = {
        .heap = {.memory = memory, .layout = layout},
        .functions.heap = &thread.heap,
        .room = V8_ANSWER_BYTES - MIN(answer->len, V8_ANSWER_BYTES),
        .sent_scripts = sent_scripts,
        .scripts_out = scripts,
        .objects_out = objects,
        .leaves_out = leaves,
    };
    thread.tid = (pid_t)cursor_below(question, INT32_MAX);
    thread.heap_address = cursor_varint(question);
    thread.functions.list_root = cursor_varint(question);
    uint64_t search_max = thread.functions.search_max = cursor_varint(question);
    thread.stack_start = cursor_varint(question);
    thread.stack_size = cursor_varint(question);
    thread.stack_hash = cursor_varint(question);
    thread.known_scripts = cursor_span(question);
    thread.leaves = cursor_span(question);
    thread.wants = cursor_span(question);

    V8Outcome outcome = read_thread(&thread, pauses_left);
    put_leaves(&thread);
    v8_functions_clear(&thread.functions);
    uint64_t facts[] = {
        (uint64_t)thread.tid,
        outcome,
        thread.heap_address,
        thread.functions.list_root,
        thread.n_collections,
        thread.time_ns,
        search_max - thread.functions.search_max,
        clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns,
        thread.has_same_stack,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        put_varint(answer, facts[i]);
    put_span(answer, scripts->str, outcome == V8_READ ? scripts->len : 0);
    put_span(answer, objects->str, outcome == V8_READ ? objects->len : 0);
    put_span(answer, leaves->str, leaves->len);
}

static void answer_layout(Elf *elf, GString *answer) {
    V8Layout layout;
    g_autoptr(GString) why = g_string_new(NULL);
    bool is_known = v8_layout_read(elf, &layout, why);
    put_varint(answer, is_known);
    if (is_known)
        put_bytes(answer, &layout, sizeof layout);
    else
        put_span(answer, why->str, why->len);
}

bool v8_answer(const RuntimeSource *source, const void *question, size_t size, GString *answer) {
    Cursor in = cursor_over(question, size);
    if (cursor_varint(&in) == V8_ASK_LAYOUT) {
        if (source->elf)
            answer_layout(source->elf, answer);
        return source->elf;
    }
    V8Layout layout;
    cursor_copy(&in, &layout, sizeof layout);
    unsigned pauses_left = PAUSE_STEPS_MAX;
    while (source->memory && cursor_left(&in) > 0)
        answer_thread(source->memory, &layout, &in, &pauses_left, answer);
    return source->memory && !in.failed;
}
