/* The input is the memory of a process of Ruby. It begins with the layout, since that comes from a
 * file that may be forged too. */
#include "tests/fuzz/walking.h"

#include "kernel-interface/bpf/programs/ruby_walker.h"

/* Where the seeds have their objects. */
enum {
    STORAGE = 80,
    CONTEXT = 88,
    THREAD = 144,
    FRAMES = 200, /* a method in C, and its caller */
    C_ENVIRONMENT = 312,
    ENVIRONMENT = 336,
    METHOD = 360,
    DEFINITION = 400,
    CODE = 440,
    BODY = 480,
    LINES = 664,
    STRING = 688,
    SYMBOLS = 728,
    IDS = 752, /* serves as both levels */
    CLASS = 808,
    EXTENSION = 968,
    VARIABLES = 984,
    SHAPES = 1016,
    SEED_BYTES = 1080,
    ID = 1,
};

G_STATIC_ASSERT(sizeof(RubyLayout) <= STORAGE);

#define AT(place) (WALKED_START + (place))

/* The walker is always inlined, so no pointer can lead to it. */
static void walk_thread(Walker *walker) {
    ruby_walk(walker);
}

static unsigned walk(const uint8_t *data, size_t size) {
    InterpreterBuild build = {.kind = RUNTIME_RUBY};
    memcpy(build.layout, data, MIN(size, sizeof(RubyLayout)));
    return walk_input(walk_thread, &build, AT(STORAGE), data, size);
}

static void seed(RubyNamePlace name_place) {
    RubyLayout layout = {.version = {56, 48, 112, 168, 169, 0x1000, 128, name_place, false},
                         .n_words = 1,
                         .symbols = AT(SYMBOLS),
                         .loop_size = UINT64_MAX};
    uint64_t words[SEED_BYTES / 8] = {
        [STORAGE / 8] = AT(CONTEXT),
        [CONTEXT / 8] = AT(FRAMES),
        14,
        AT(FRAMES),
        [CONTEXT / 8 + 6] = AT(THREAD),
        [THREAD / 8 + 4] = AT(EXTENSION + 8 - RUBY_VM_SHAPES),
        [THREAD / 8 + 6] = AT(CONTEXT),
        [FRAMES / 8 + 4] = AT(C_ENVIRONMENT + 16),
        [FRAMES / 8 + 7] = 8,
        [FRAMES / 8 + 9] = AT(CODE),
        [FRAMES / 8 + 11] = AT(ENVIRONMENT + 16),
        [C_ENVIRONMENT / 8] = AT(METHOD),
        [C_ENVIRONMENT / 8 + 2] = RUBY_FRAME_C_METHOD | RUBY_FRAME_IS_C | RUBY_ENVIRONMENT_IS_LOCAL,
        [ENVIRONMENT / 8 + 1] = AT(C_ENVIRONMENT + 16),
        0x22220001 | RUBY_FRAME_IS_ENTRY,
        [METHOD / 8] = RUBY_METHOD_ENTRY,
        AT(CLASS),
        AT(DEFINITION),
        [DEFINITION / 8 + 1] = AT(CODE),
        [DEFINITION / 8 + 4] = ID,
        [CODE / 8] = RUBY_CODE,
        [CODE / 8 + 2] = AT(BODY),
        [BODY / 8] = UINT64_C(100) << 32,
        [BODY / 8 + 8] = AT(STRING),
        [BODY / 8 + 10] = AT(STRING),
        [BODY / 8 + 14] = AT(LINES),
        [BODY / 8 + 16] = 2,
        AT(LINES),
        [BODY / 8 + 21] = AT(CODE),
        [LINES / 8] = 1,
        [STRING / 8] = RUBY_STRING,
        [STRING / 8 + 2] = 13,
        0x707373616c635f5f, /* __classpath__ */
        0x5f5f687461,
        [SYMBOLS / 8 + 2] = AT(IDS),
        [IDS / 8] = RUBY_ARRAY | RUBY_ARRAY_IS_EMBEDDED,
        [IDS / 8 + 2] = AT(IDS),
        [IDS / 8 + 2 + 2 * ID] = AT(STRING),
        [CLASS / 8] = RUBY_CLASS | UINT64_C(1) << 32,
        [CLASS / 8 + 3] = AT(EXTENSION - 8),
        AT(VARIABLES + 24),
        [(CLASS + RUBY_CLASS_NAME) / 8] = AT(STRING),
        [EXTENSION / 8] = AT(SHAPES - 40),
        [VARIABLES / 8 + 3] = AT(STRING),
        [SHAPES / 8] = 1, /* or the table's count and entries */
        AT(SHAPES + 32),
        [SHAPES / 8 + 5] = ID,
        name_place == RUBY_NAME_IN_TABLE ? AT(STRING) : 1,
    };
    words[EXTENSION / 8 + 1] = words[EXTENSION / 8 + 2] = AT(SHAPES);
    memcpy(words, &layout, sizeof layout);
    require(walk((const uint8_t *)words, sizeof words) == 2);
    fuzz_seed(words, sizeof words);
}

void fuzz_prepare(void) {
    seed(RUBY_NAME_IN_TABLE);
    seed(RUBY_NAME_IN_SHAPE);
    seed(RUBY_NAME_IN_FIELD);
}

void fuzz_one(const uint8_t *data, size_t size) {
    walk(data, size);
}
