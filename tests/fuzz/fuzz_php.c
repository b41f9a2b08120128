/* The input is the memory of a process of PHP. It begins with the layout, since that comes from a
 * file that may be forged too, and with the registers. */
#include "tests/fuzz/walking.h"

#include "kernel-interface/bpf/programs/php_walker.h"

/* Where the seed has its objects. */
enum {
    REGISTERS = 24,
    GLOBALS = 40,
    FRAME = 48,
    PLACEHOLDER = 104,
    CALLER = 160,
    CLASS = 216,
    STRING = 232,
    OPCODE = 264,
    FUNCTION = 296,
    GENERATOR = 480,
    RUNNING = 488, /* of this generator only the parent is read */
    SEED_BYTES = 648,
};

G_STATIC_ASSERT(sizeof(PhpLayout) <= REGISTERS);

static uint64_t registers[2];

static void walk_main_thread(Walker *walker) {
    walker->memory->is_main_thread = true;
    memcpy(walker->memory->registers, registers, sizeof registers);
    php_walk(walker);
}

static unsigned walk(const uint8_t *data, size_t size) {
    InterpreterBuild build = {.kind = RUNTIME_PHP};
    if (size < GLOBALS)
        return 0;
    memcpy(build.layout, data, sizeof(PhpLayout));
    memcpy(registers, data + REGISTERS, sizeof registers);
    return walk_input(walk_main_thread, &build, 0, data, size);
}

/* A generator, one that delegates to it, and their caller. */
void fuzz_prepare(void) {
    PhpLayout layout = {WALKED_START + GLOBALS, {0, 24, 32, 40, 48, 56}};
    uint64_t words[SEED_BYTES / 8] = {
        [GLOBALS / 8] = WALKED_START + FRAME,
        [FRAME / 8] = WALKED_START + OPCODE,
        [FRAME / 8 + 3] = WALKED_START + FUNCTION,
        [FRAME / 8 + 5] = PHP_CALL_IS_TOP | PHP_CALL_IS_GENERATOR,
        WALKED_START + PLACEHOLDER,
        [PLACEHOLDER / 8 + 4] = WALKED_START + GENERATOR,
        PHP_TYPE_OBJECT,
        WALKED_START + CALLER,
        [CALLER / 8 + 3] = WALKED_START + FUNCTION,
        [CALLER / 8 + 5] = PHP_CALL_IS_TOP,
        [CLASS / 8 + 1] = WALKED_START + STRING,
        [STRING / 8 + 2] = 2,
        'a' | 'b' << 8,
        [OPCODE / 8 + 3] = 9,
        [FUNCTION / 8] = PHP_USER_FUNCTION,
        WALKED_START + STRING,
        WALKED_START + CLASS,
        1,
        WALKED_START + OPCODE,
        WALKED_START + STRING,
        7,
        [(GENERATOR + PHP_GENERATOR_FRAME) / 8] = WALKED_START + FRAME,
        [(GENERATOR + PHP_GENERATOR_PARENT) / 8] = WALKED_START + RUNNING,
    };
    memcpy(words, &layout, sizeof layout);
    require(walk((const uint8_t *)words, sizeof words) == 3);
    fuzz_seed(words, sizeof words);
}

void fuzz_one(const uint8_t *data, size_t size) {
    walk(data, size);
}
