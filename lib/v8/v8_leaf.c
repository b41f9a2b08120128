#include "lib/v8/v8_leaf.h"

#define INSTRUCTIONS_MAX 512
#define INSTRUCTIONS_AFTER_CALL 48
#define TARGETS_MAX 64
#define PATHS_MAX 16
#define STORES_MAX 4
#define UNKNOWN UINT16_MAX

/* What a register held at the interrupt, plus an offset; or the word at that address. Origins from
 * EFFECT_REGISTERS up are values that the stack pointer was given later. */
typedef struct {
    uint16_t origin;
    bool is_loaded;
    int32_t offset;
} Value;

typedef struct {
    uint64_t address;
    Value registers[EFFECT_REGISTERS];
    struct {
        Value place, value;
    } stores[STORES_MAX]; /* the latest ones through the stack pointer */
    unsigned n_stores;
    bool may_index_table; /* it has formed an address, as a switch does before it jumps */
} Path;

typedef struct {
    ProcessMemory *memory;
    const InstructionSet *set;
    Path paths[PATHS_MAX]; /* still to follow */
    uint64_t targets[TARGETS_MAX];
    unsigned n_paths, n_targets, n_left;
    uint16_t next_origin;
    bool calls;
    V8Leaf at_jump; /* what the first computed jump would mean, were it a tail call */
} Search;

static Effect decode(ProcessMemory *memory, const InstructionSet *set, uint64_t address) {
    uint8_t bytes[16];
    return process_memory_read(memory, address, bytes, sizeof bytes)
               ? set->decode(bytes, sizeof bytes, address)
               : (Effect){.flow = FLOW_TRAP, .size = 1};
}

static Value plus(Value value, int32_t offset) {
    if (offset != 0 &&
        (value.is_loaded || __builtin_add_overflow(value.offset, offset, &value.offset)))
        value.origin = UNKNOWN;
    return value;
}

/* A store that has been forgotten was below the first stack pointer, or at it after a pop. */
static Value load(const Path *path, Value place) {
    if (place.origin == UNKNOWN || place.is_loaded)
        return (Value){.origin = UNKNOWN};
    for (unsigned i = path->n_stores; i > 0 && path->n_stores - i < STORES_MAX; i--) {
        const Value *stored = &path->stores[(i - 1) % STORES_MAX].place;
        if (stored->origin == place.origin && stored->offset == place.offset)
            return path->stores[(i - 1) % STORES_MAX].value;
    }
    return (Value){path->n_stores > STORES_MAX ? UNKNOWN : place.origin, true, place.offset};
}

static V8Leaf without_frame(const Search *search, Value return_address, Value sp) {
    if (return_address.origin >= EFFECT_REGISTERS ||
        (!return_address.is_loaded && return_address.offset != 0))
        return (V8Leaf){.kind = V8_LEAF_UNKNOWN};
    return (V8Leaf){return_address.is_loaded ? V8_LEAF_IN_MEMORY : V8_LEAF_IN_REGISTER,
                    (uint8_t)return_address.origin, return_address.offset,
                    sp.origin == search->set->sp && !sp.is_loaded ? sp.offset : 0};
}

static V8Leaf on_leaving(const Search *search, const Path *path) {
    const InstructionSet *set = search->set;
    Value sp = path->registers[set->sp];
    return set->link == NO_REGISTER ? without_frame(search, load(path, sp), plus(sp, 8))
                                    : without_frame(search, path->registers[set->link], sp);
}

/* True if the instruction makes or removes a frame, which settles the matter. */
static bool apply(Search *search, Path *path, const Effect *effect, V8Leaf *leaf) {
    const InstructionSet *set = search->set;
    Value *registers = path->registers;
    for (const Move *move = effect->moves; move < effect->moves + effect->n_moves; move++) {
        Value place = plus(registers[move->base], move->offset);
        if (move->kind == MOVE_STORE && move->base == set->sp) {
            path->stores[path->n_stores % STORES_MAX].place = place;
            path->stores[path->n_stores++ % STORES_MAX].value =
                move->reg == NO_REGISTER ? (Value){.origin = UNKNOWN} : registers[move->reg];
        } else if (move->kind != MOVE_STORE && move->reg == set->fp) {
            *leaf = move->kind == MOVE_LOAD
                        ? (V8Leaf){.kind = V8_LEAF_FRAMED}
                        : without_frame(search, load(path, plus(place, 8)), plus(place, 16));
            return true;
        } else if (move->kind != MOVE_STORE) {
            registers[move->reg] = move->kind == MOVE_LOAD ? load(path, place) : place;
        }
    }
    for (uint32_t left = effect->clobbered; left; left &= left - 1)
        registers[__builtin_ctz(left)].origin = UNKNOWN;
    if (registers[set->sp].origin == UNKNOWN || registers[set->sp].is_loaded)
        registers[set->sp] = (Value){.origin = search->next_origin++};
    path->may_index_table |= effect->formed != 0;
    return false;
}

static bool is_new_target(Search *search, uint64_t target) {
    for (unsigned i = 0; i < search->n_targets; i++)
        if (search->targets[i] == target)
            return false;
    if (search->n_targets == TARGETS_MAX)
        return false;
    search->targets[search->n_targets++] = target;
    return true;
}

/* A call nearly always means that there is a frame, and a computed jump that there is none. Since
 * both have exceptions, other paths are tried for something certain. */
static bool follow(Search *search, Path *path, V8Leaf *leaf) {
    while (search->n_left > 0) {
        search->n_left--;
        Effect effect = decode(search->memory, search->set, path->address);
        path->address += effect.size;
        if (effect.flow == FLOW_RETURN) {
            *leaf = on_leaving(search, path);
            return true;
        }
        if (effect.flow == FLOW_CALL) {
            search->calls = true;
            search->n_left = MIN(search->n_left, INSTRUCTIONS_AFTER_CALL);
        }
        if (effect.flow == FLOW_JUMP && !effect.target && !path->may_index_table &&
            search->at_jump.kind == V8_LEAF_UNKNOWN)
            search->at_jump = on_leaving(search, path);
        if (effect.flow == FLOW_CALL || effect.flow == FLOW_TRAP ||
            (effect.flow == FLOW_JUMP && !(effect.target && is_new_target(search, effect.target))))
            return false;
        if (apply(search, path, &effect, leaf))
            return true;
        if (effect.flow == FLOW_JUMP) {
            path->address = effect.target;
        } else if (effect.flow == FLOW_BRANCH && search->n_paths < PATHS_MAX &&
                   is_new_target(search, effect.target)) {
            search->paths[search->n_paths] = *path;
            search->paths[search->n_paths++].address = effect.target;
        }
    }
    return false;
}

/* Whether the address of a switch's table may have been formed just before. */
static bool may_be_in_switch(ProcessMemory *memory, const InstructionSet *set, uint64_t address) {
    for (uint64_t back = 4; back <= 20; back++) {
        Effect effect = decode(memory, set, address - back);
        if (effect.formed && effect.size <= back)
            return true;
    }
    return false;
}

V8Leaf v8_leaf_find(ProcessMemory *memory, const InstructionSet *set, uint64_t address,
                    bool is_builtin) {
    g_autofree Search *search = g_new0(Search, 1);
    search->memory = memory;
    search->set = set;
    search->n_left = INSTRUCTIONS_MAX;
    search->next_origin = EFFECT_REGISTERS;
    Path *first = &search->paths[search->n_paths++];
    first->address = address;
    first->may_index_table = may_be_in_switch(memory, set, address);
    for (uint16_t i = 0; i < EFFECT_REGISTERS; i++)
        first->registers[i].origin = i;
    V8Leaf leaf;
    bool lost_return_address = false;
    while (search->n_paths > 0) {
        Path path = search->paths[--search->n_paths];
        if (!follow(search, &path, &leaf))
            continue;
        if (leaf.kind != V8_LEAF_UNKNOWN)
            return leaf;
        lost_return_address = true;
    }
    if (search->at_jump.kind != V8_LEAF_UNKNOWN && is_builtin)
        return search->at_jump;
    if (lost_return_address)
        return (V8Leaf){.kind = V8_LEAF_UNKNOWN};
    return (V8Leaf){.kind = search->calls ? V8_LEAF_FRAMED : V8_LEAF_UNCLEAR};
}

uint64_t v8_leaf_after_first_call(ProcessMemory *memory, const InstructionSet *set,
                                  uint64_t address) {
    for (unsigned i = 0; i < 16; i++) {
        Effect effect = decode(memory, set, address);
        address += effect.size;
        if (effect.flow == FLOW_CALL)
            return address;
    }
    return 0;
}
