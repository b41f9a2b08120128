/* What the walkers of all interpreters are written with. See lib/interpreters/walk_records.h for
 * what they produce. A walker reads one thread, which need not be the current one.
 *
 * It compiles for BPF, and as ordinary C for tests. Whoever includes it first defines
 * WALK_LOOP(times, step, walker), which works as bpf_loop(), and afterwards walk_read() and
 * walk_send_definition().
 *
 * A walker keeps what changes in a loop in `memory`, where the verifier does not follow it. It must
 * check an index from there just before each use, after WALK_OPAQUE(). */
#pragma once

#include "kernel-interface/bpf/helper_records.h"
#include "kernel-interface/bpf/programs/bounds.h"
#include "lib/interpreters/walk_records.h"

#define WALK_INLINE static inline __attribute__((always_inline))
/* Keeps the compiler from checking one copy of a variable and using another. */
#define WALK_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/* What a loop's step returns. */
#define WALK_ON 0
#define WALK_STOP 1

/* The most that one walk copies for definitions. Frames past that are unnamed. */
#define WALK_BYTES_MAX (256 * 1024)
#define HASH_BLOCK_WORDS 8
#define SEEN_BUCKETS 1024
#define SEEN_WAYS 4
#define THREAD_HINTS 256

/* The functions that have been defined to one reader of records in this period. */
typedef struct {
    uint64_t buckets[SEEN_BUCKETS][SEEN_WAYS];
} SeenFunctions;

/* No two walks may use one at the same time. */
typedef struct {
    HelperHeader note;
    DefinitionHeader definition;
    /* The verifier allows for a largest part at the largest offset, so the items come next. */
    uint8_t parts[DEFINITION_BYTES_MAX + HASH_BLOCK_WORDS * sizeof(uint64_t)];
    WalkHeader header; /* with `bias` */
    WalkItem items[WALK_ITEMS_MAX];

    /* Of the thread, in user mode. The thread pointer is 0 if the kernel has not yet seen it. */
    uint64_t sp, pc, thread_pointer;
    uint64_t registers[2]; /* r14 and r15, or x27 and x28 */
    uint32_t tid;
    bool is_only_thread, is_main_thread;

    uint64_t salt; /* differs between users and between periods */
    uint64_t hash;
    uint32_t parts_size, copied_bytes;
    uint64_t own[104]; /* for the language's own struct; holds what the last walk left */
    /* By tid: where a walker last found the thread's state. It must check that this still holds. */
    uint64_t thread_hints[THREAD_HINTS];
} WalkMemory;

/* Lies on the stack. */
typedef struct {
    const void *thread; /* for walk_read() and walk_send_definition() */
    WalkMemory *memory;
    SeenFunctions *seen;
    const InterpreterBuild *build;
} Walker;

/* Reads the thread's memory. */
WALK_INLINE bool walk_read(Walker *walker, void *to, uint32_t size, uint64_t address);
/* Sends that many bytes from `memory->definition` on. */
WALK_INLINE bool walk_send_definition(Walker *walker, uint32_t size);

/* 0 if it cannot be read. */
WALK_INLINE uint64_t walk_read_word(Walker *walker, uint64_t address) {
    uint64_t word;
    return walk_read(walker, &word, sizeof word, address) ? word : 0;
}

WALK_INLINE uint64_t walk_mix(uint64_t hash, uint64_t word) {
    word *= 0x9fb21c651e98df25;
    hash = (hash ^ word ^ word >> 29) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

/* The caller also sets the fields of the thread. */
WALK_INLINE void walk_begin(Walker *walker, uint64_t bias, uint32_t user, uint64_t now_ns) {
    WalkMemory *memory = walker->memory;
    memory->header = (WalkHeader){bias, user, walker->build->serial, 0, 0, 0};
    memory->salt = walk_mix(walk_mix(1, user), now_ns >> DEFINITION_PERIOD_BITS);
    memory->copied_bytes = 0;
}

/* The size of the record at `header`. */
WALK_INLINE uint32_t walk_record_size(const WalkMemory *memory) {
    uint64_t n_items = memory->header.n_items;
    WALK_OPAQUE(n_items);
    return sizeof(WalkHeader) +
           (n_items < WALK_ITEMS_MAX ? n_items : WALK_ITEMS_MAX) * sizeof(WalkItem);
}

WALK_INLINE bool walk_add_item(Walker *walker, WalkItem item) {
    WalkMemory *memory = walker->memory;
    uint64_t n_items = memory->header.n_items;
    WALK_OPAQUE(n_items);
    if (n_items >= WALK_ITEMS_MAX)
        return false;
    memory->items[n_items] = item;
    memory->header.n_items = n_items + 1;
    return true;
}

/* Both return false when there is no more room. A walker that has added the thread's outermost
 * frame sets `header.is_whole`. */
WALK_INLINE bool walk_add_frame(Walker *walker, uint64_t function, uint32_t position) {
    return walk_add_item(walker, (WalkItem){function, position, WALK_ITEM_FRAME});
}

WALK_INLINE bool walk_add_entry(Walker *walker, uint64_t anchor) {
    return walk_add_item(walker, (WalkItem){anchor, 0, WALK_ITEM_ENTRY});
}

/* Begins a definition. `definition.numbers` may be set after this. */
WALK_INLINE void function_begin(Walker *walker, uint32_t first_line) {
    WalkMemory *memory = walker->memory;
    memory->definition = (DefinitionHeader){
        .user = memory->header.user,
        .kind = walker->build->kind,
        .first_line = first_line,
    };
    memory->parts_size = 0;
}

/* Copies bytes of the thread's into the definition, as many as fit. False if they cannot be read.
 */
static __attribute__((noinline, unused)) bool function_add_part(Walker *walker, uint64_t address,
                                                                uint64_t size, uint8_t tag) {
    WalkMemory *memory = walker->memory;
    uint64_t number = memory->definition.n_parts, offset = memory->parts_size;
    WALK_OPAQUE(number);
    WALK_OPAQUE(offset);
    if (number >= DEFINITION_PARTS_MAX || offset > DEFINITION_BYTES_MAX ||
        memory->copied_bytes > WALK_BYTES_MAX)
        return false;
    uint64_t kept = size < DEFINITION_BYTES_MAX - offset ? size : DEFINITION_BYTES_MAX - offset;
    memory->definition.parts[number] = (DefinitionPart){kept, tag, kept < size};
    memory->definition.n_parts = number + 1;
    kept = AT_MOST(kept, DEFINITION_BYTES_MAX);
    offset = AT_MOST(offset, DEFINITION_BYTES_MAX);
    /* The padding is hashed too. */
    *(uint64_t *)(memory->parts + offset + (kept & ~7UL)) = 0;
    memory->parts_size = offset + ((kept + 7) & ~7UL);
    memory->copied_bytes += kept;
    return kept == 0 || walk_read(walker, memory->parts + offset, kept, address);
}

#define HASHED_START __builtin_offsetof(DefinitionHeader, kind)

static long function_hash_block(uint32_t block, Walker *walker) {
    WalkMemory *memory = walker->memory;
    uint64_t offset = (uint64_t)block * HASH_BLOCK_WORDS * sizeof(uint64_t);
    WALK_OPAQUE(offset);
    if (offset > sizeof(DefinitionHeader) + DEFINITION_BYTES_MAX)
        return WALK_STOP;
    const uint64_t *words =
        (const uint64_t *)((const uint8_t *)&memory->definition + HASHED_START + offset);
    uint64_t hash = memory->hash;
    for (int i = 0; i < HASH_BLOCK_WORDS; i++)
        hash = walk_mix(hash, words[i]);
    memory->hash = hash;
    return WALK_ON;
}

/* Returns the function's hash, and sends the definition unless that was done in this period. */
static __attribute__((noinline, unused)) uint64_t function_end(Walker *walker) {
    WalkMemory *memory = walker->memory;
    uint64_t size = memory->parts_size;
    WALK_OPAQUE(size);
    if (size > DEFINITION_BYTES_MAX)
        return 0;
    for (int i = 0; i < HASH_BLOCK_WORDS; i++)
        ((volatile uint64_t *)(memory->parts + size))[i] = 0;
    size += sizeof(DefinitionHeader);
    memory->hash = 0;
    const uint64_t block_size = HASH_BLOCK_WORDS * sizeof(uint64_t);
    WALK_LOOP((size - HASHED_START + block_size - 1) / block_size, function_hash_block, walker);

    uint64_t hash = memory->hash, mark = hash ^ memory->salt;
    uint64_t *bucket = walker->seen->buckets[hash % SEEN_BUCKETS];
    if (bucket[0] == mark || bucket[1] == mark || bucket[2] == mark || bucket[3] == mark)
        return hash;
    memory->definition.hash = hash;
    if (walk_send_definition(walker, size)) {
        bucket[3] = bucket[2];
        bucket[2] = bucket[1];
        bucket[1] = bucket[0];
        bucket[0] = mark;
    }
    return hash;
}
