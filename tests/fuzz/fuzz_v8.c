/* The input is the memory of a process of Node.js. The reader is asked about it, and the collector
 * takes the answer. Then the collector takes the input itself as an answer. */
#include "daemon/runtimes/node_thread.h"
#include "lib/v8/v8_heap.h"
#include "lib/v8/v8_reader.h"
#include "tests/fuzz/fuzz.h"

#define BASE UINT64_C(0x40000)
#define HEAP (BASE + 0x80)
#define ROOT (BASE + 0x40)
#define SMALL(number) ((uint64_t)(number) << 32)
#define OBJECT(type, ...) \
    add(map_of(type), (uint64_t[]){__VA_ARGS__}, sizeof(uint64_t[]){__VA_ARGS__})

enum {
    TEXT = 0x08,
    JOINED = 0x21,
    SLICED = 0x2b,
    WIDE_TEXT = 0x20,
    BYTECODE = 200,
    CODE,
    HEADER,
    FUNCTION,
    SCOPE,
    SCRIPT,
    WEAK_LIST,
    BYTES,
    ARRAY,
};

/* Much as in Node.js 20. */
static V8Layout layout = {
    .fields =
        {
            [V8_TYPE_BYTECODE] = BYTECODE,
            [V8_TYPE_CODE] = CODE,
            [V8_TYPE_CODE_HEADER] = HEADER,
            [V8_TYPE_DEBUG_INFO] = 190,
            [V8_TYPE_FUNCTION] = FUNCTION,
            [V8_TYPE_FUNCTION_WRAPPER] = 191,
            [V8_TYPE_INTERPRETER_DATA] = 192,
            [V8_TYPE_SCOPE] = SCOPE,
            [V8_TYPE_SCRIPT] = SCRIPT,
            [V8_TYPE_WEAK_LIST] = WEAK_LIST,
            [V8_TYPE_BYTES] = BYTES,
            [V8_TYPE_TRUSTED_BYTES] = 193,
            [V8_BYTECODE_DATA] = 24,
            [V8_BYTECODE_POSITIONS] = 16,
            [V8_CLOSURE_FUNCTION] = 24,
            [V8_CODE_DATA] = 16,
            [V8_CODE_FLAGS] = 48,
            [V8_CODE_POSITIONS] = 24,
            [V8_CODE_SIZE] = 56,
            [V8_CODE_HEADER_BYTES] = 16,
            [V8_FUNCTION_FLAGS] = 32,
            [V8_FUNCTION_SCOPE] = 16,
            [V8_FUNCTION_SCRIPT] = 24,
            [V8_PAGE_HEAP] = 16,
            [V8_HEAP_COLLECTIONS] = 0x20,
            [V8_HEAP_STATE_BEFORE_COLLECTIONS] = 8,
            [V8_DEOPT_LITERALS] = 0,
            [V8_DEOPT_ID] = 1,
            [V8_DEOPT_FUNCTION] = 2,
            [V8_DEOPT_INLININGS] = 3,
            [V8_SCOPE_FIRST_LOCAL] = 3,
            [V8_KIND_BASELINE] = 11,
        },
};

static uint64_t seed[512];
static size_t n_words = 32;
static NodeFrame frames[3];

static uint64_t *words_of(uint64_t object) {
    return &seed[(object - BASE) / 8];
}

static uint64_t add(uint64_t map, const uint64_t *words, size_t size) {
    uint64_t object = BASE + 8 * n_words + 1;
    seed[n_words] = map ? map : object;
    memcpy(&seed[n_words + 1], words, size);
    n_words += (size / 8 + 2) / 2 * 2;
    return object;
}

static uint64_t map_of(uint32_t type) {
    static uint64_t maps[256], map_of_maps;
    if (!map_of_maps)
        map_of_maps = add(0, (uint64_t[]){SMALL(255)}, 8);
    if (!maps[type])
        maps[type] = add(map_of_maps, (uint64_t[]){SMALL(type)}, 8);
    return maps[type];
}

static uint64_t add_code(uint32_t kind, uint64_t data, uint64_t table, NodeFrame *frame) {
    /* push %rbp; mov %rsp,%rbp; test %eax,%eax; je .+7; call .+5; leave; ret */
    uint64_t header = OBJECT(HEADER, 0, 0x0574c085e5894855, 0x00c3c900000010e8);
    frame->address = header + 15 + 6;
    return words_of(header)[1] = OBJECT(CODE, 0, data, table, header, header + 15, kind, 16);
}

static void check(const uint8_t *data, size_t size, bool must_name);

void fuzz_prepare(void) {
    memset(layout.bytecode_sizes, 2, sizeof layout.bytecode_sizes);
    uint64_t text = OBJECT(TEXT, SMALL(8), 0x0a0d630a620a6120);
    uint64_t name = OBJECT(JOINED, SMALL(7), OBJECT(SLICED, SMALL(3), text, SMALL(1)),
                           OBJECT(WIDE_TEXT, SMALL(4), 0x2028de00d83d0041));
    uint64_t functions = OBJECT(ARRAY, SMALL(1), 0);
    uint64_t script = OBJECT(SCRIPT, text, name, 0, 0, 0, 0, 0, SMALL(7), 0, 0, functions);
    uint64_t scope = OBJECT(SCOPE, SMALL(1 << 12 | 1 << 14), 0, 0, name, 0, text, SMALL(3));
    uint64_t positions = OBJECT(BYTES, SMALL(4), 0x08060400);
    uint64_t bytecode = OBJECT(BYTECODE, SMALL(7), positions, 0x0900090a000909);
    uint64_t function = OBJECT(FUNCTION, 0, scope, script, 0);
    words_of(functions)[2] = function | 2;
    frames[0] = (NodeFrame){.is_bytecode = true, .address = bytecode};
    words_of(function)[1] = add_code(11, bytecode, OBJECT(BYTES, SMALL(4), 0x04040404), &frames[1]);
    add_code(13,
             OBJECT(ARRAY, SMALL(4), functions, SMALL(5), function, OBJECT(BYTES, SMALL(16), 6, 0)),
             OBJECT(BYTES, SMALL(8), 0x1080808080040400), &frames[2]);
    *words_of(ROOT) = OBJECT(WEAK_LIST, SMALL(1), SMALL(1), script | 2);
    seed[2] = HEAP;
    *words_of(HEAP) = ROOT;
    check((const uint8_t *)seed, sizeof seed, true);
    fuzz_seed(seed, sizeof seed);
}

static void take(NodeThread *thread, Cursor in, uint64_t time_ns) {
    for (NodeAnswer answer; node_answer_next(&in, &answer);) {
        answer.time_ns = time_ns;
        node_thread_take(thread, &answer);
    }
}

static size_t find_all(NodeThread *thread, uint64_t time_ns) {
    size_t n_named = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        const NodeObject *object;
        V8Leaf leaf;
        node_thread_find(thread, &frames[i], time_ns, &object);
        node_thread_find_leaf(thread, &frames[i], time_ns, object, &leaf);
        n_named += object && object->places;
    }
    return n_named;
}

static void check(const uint8_t *data, size_t size, bool must_name) {
    size_t bytes = 0;
    NodeThread *thread = node_thread_new(0, &bytes);
    for (uint64_t time_ns = 1; time_ns <= 2; time_ns++) {
        g_autoptr(ProcessMemory) memory = process_memory_new_over(data, size, BASE);
        g_autoptr(GString) question = g_string_new(NULL), answer = g_string_new(NULL);
        process_memory_set_budget(memory, 1 << 20);
        put_varint(question, V8_ASK_THREADS);
        put_bytes(question, &layout, sizeof layout);
        find_all(thread, time_ns);
        node_thread_ask(thread, 100, 4096, question);
        require(
            v8_answer(&(RuntimeSource){.memory = memory}, question->str, question->len, answer));
        take(thread, cursor_over(answer->str, answer->len), time_ns);
        require(find_all(thread, time_ns) == G_N_ELEMENTS(frames) || !must_name);
        if (must_name && time_ns == 1)
            fuzz_seed(answer->str, answer->len);
    }
    take(thread, cursor_over(data, size), 3);
    find_all(thread, 3);
    node_thread_free(thread);
    require(bytes == 0);
}

void fuzz_one(const uint8_t *data, size_t size) {
    check(data, size, false);
}
