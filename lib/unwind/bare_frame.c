#include "lib/unwind/bare_frame.h"

#include <string.h>

#define SLOTS_MAX 32
#define BRANCHES_MAX 256
/* After an answer, this many more instructions are searched for a contradiction. */
#define CONFIRMING_INSTRUCTIONS 256
#define CALLEE_INSTRUCTIONS_MAX 128
#define STACK_ALIGNMENT 16

static const BareValue unknown = {.base = VALUE_UNKNOWN};

typedef struct {
    BareValue place, value;
} Slot;

/* What is known on one path, in terms of the registers where the search began. */
typedef struct {
    uint64_t address;
    BareValue registers[EFFECT_REGISTERS];
    /* A call that never returns is followed by unrelated code. These are of calls that may be so.
     */
    bool in_doubt;
    BareValue sp_at_call; /* the highest */
    uint32_t n_slots;
    Slot slots[SLOTS_MAX];
} Path;

typedef struct {
    BareCode *code;
    const InstructionSet *set;
    uint64_t goal;       /* 0 to search for a return */
    uint64_t start, end; /* that a search for a goal stays between */
    bool start_is_likely;

    GArray *branches;    /* Path, still to be followed */
    GHashTable *visited; /* from an address to the stack pointer there */
    int instructions_left;
    bool sp_varies; /* as in a loop that pushes */
    bool found, contradicted;
    bool in_doubt; /* as the path that found the frame was */
    BareFrame frame;
} Search;

static bool is_known(BareValue value) {
    return value.base != VALUE_UNKNOWN;
}

static bool is_same(BareValue a, BareValue b) {
    return is_known(a) && memcmp(&a, &b, sizeof a) == 0;
}

static BareValue plus(BareValue value, int32_t amount) {
    int32_t *last = &value.offsets[value.n_loads];
    return !is_known(value) || __builtin_add_overflow(*last, amount, last) ? unknown : value;
}

static BareValue word_at(BareValue place) {
    place.n_loads++;
    return is_known(place) && place.n_loads < G_N_ELEMENTS(place.offsets) ? place : unknown;
}

/* Whether `value` is `origin` plus a constant. */
static bool distance(BareValue value, BareValue origin, int32_t *amount) {
    return !__builtin_sub_overflow(value.offsets[value.n_loads], origin.offsets[origin.n_loads],
                                   amount) &&
           is_same(value, plus(origin, *amount));
}

bool bare_value_is_loaded_from(BareValue value, BareValue origin, int32_t *offset) {
    if (value.n_loads == 0 || value.offsets[value.n_loads] != 0)
        return false;
    value.n_loads--;
    return distance(value, origin, offset);
}

static bool differ(BareValue a, BareValue b) {
    int32_t amount;
    return distance(a, b, &amount) && amount != 0;
}

static BareValue load(const Path *path, BareValue place) {
    for (uint32_t i = 0; i < path->n_slots; i++)
        if (is_same(path->slots[i].place, place))
            return path->slots[i].value;
    return word_at(place);
}

/* Registers are saved before the slots can run out. */
static void store(Path *path, BareValue place, BareValue value) {
    uint32_t i = 0;
    while (i < path->n_slots && !is_same(path->slots[i].place, place))
        i++;
    if (is_known(place) && i < SLOTS_MAX) {
        path->slots[i] = (Slot){place, value};
        path->n_slots = MAX(path->n_slots, i + 1);
    }
}

static void clobber(Path *path, uint32_t registers) {
    for (; registers; registers &= registers - 1)
        path->registers[__builtin_ctz(registers)] = unknown;
}

static void execute(const Search *search, Path *path, const Effect *effect) {
    for (const Move *move = effect->moves; move < effect->moves + effect->n_moves; move++) {
        BareValue sum = plus(path->registers[move->base], move->offset);
        if (move->kind == MOVE_STORE)
            store(path, sum, move->reg == NO_REGISTER ? unknown : path->registers[move->reg]);
        else
            path->registers[move->reg] = move->kind == MOVE_LOAD ? load(path, sum) : sum;
    }
    clobber(path, effect->clobbered);
    /* A realigned stack gets a name of its own, so that what is saved there is found again. */
    BareValue *sp = &path->registers[search->set->sp];
    if (!is_known(*sp))
        *sp = (BareValue){.base = EFFECT_REGISTERS + path->address % INT32_MAX};
    path->address += effect->size;
}

/* Whether the function has a short way to a return, with no call on it. */
static bool surely_returns(Search *search, uint64_t function) {
    uint64_t pending[CALLEE_INSTRUCTIONS_MAX + 1] = {function};
    Effect effect;
    for (int n = 1, left = CALLEE_INSTRUCTIONS_MAX; n > 0 && left > 0; left--) {
        uint64_t address = pending[--n];
        search->instructions_left--;
        if (!bare_code_decode(search->code, address, &effect))
            continue;
        if (effect.flow == FLOW_RETURN)
            return true;
        if (effect.flow == FLOW_JUMP || (effect.flow == FLOW_BRANCH && effect.target > address))
            pending[n++] = effect.target;
        if (effect.flow == FLOW_NEXT || effect.flow == FLOW_NOP || effect.flow == FLOW_BRANCH)
            pending[n++] = address + effect.size;
    }
    return false;
}

/* The path is just after a call of `callee`, or 0. False if its function ends there. */
static bool pass_call(Search *search, Path *path, uint64_t callee) {
    const InstructionSet *set = search->set;
    clobber(path, ~(set->preserved | 1u << set->sp));
    const BareFunction *function = bare_code_function(search->code, path->address - 1);
    if (function ? path->address >= function->end
                 : bare_code_starts_function(search->code, path->address))
        return false;
    if (surely_returns(search, callee))
        return true;
    path->in_doubt = true;
    int32_t rise;
    BareValue sp = path->registers[set->sp];
    if (!is_known(path->sp_at_call) || (distance(sp, path->sp_at_call, &rise) && rise > 0))
        path->sp_at_call = sp;
    return true;
}

/* With no symbol to go by, a path must not show the signs of having run into the next function:
 * padding or a second prologue after a call, or a call with the stack out of line. */
static bool looks_like_one_function(Search *search, const Path *path, const Effect *effect) {
    const InstructionSet *set = search->set;
    for (uint32_t i = 0; i < effect->n_moves; i++)
        if (effect->moves[i].kind == MOVE_STORE && set->link != NO_REGISTER &&
            effect->moves[i].reg == set->link && !is_known(path->registers[set->link]))
            return false;
    if (effect->flow != FLOW_CALL || surely_returns(search, effect->target))
        return true;
    int32_t depth;
    if (set->link == NO_REGISTER &&
        distance(path->registers[set->sp], (BareValue){.base = set->sp}, &depth) &&
        depth % STACK_ALIGNMENT == 0)
        return false;
    Effect next;
    uint64_t after = path->address + effect->size;
    return after == search->goal || !bare_code_decode(search->code, after, &next) ||
           next.flow != FLOW_NOP || (next.size == 1 && (after + 1) % STACK_ALIGNMENT != 0);
}

static void offer(Search *search, const Path *path, const BareFrame *frame) {
    BareValue sp = frame->registers[search->set->sp];
    if (sp.base >= EFFECT_REGISTERS || frame->return_address.base >= EFFECT_REGISTERS ||
        frame->registers[search->set->fp].base >= EFFECT_REGISTERS)
        return;
    if (search->found && (path->in_doubt || !search->in_doubt)) {
        search->contradicted |= path->in_doubt == search->in_doubt &&
                                differ(sp, search->frame.registers[search->set->sp]);
        return;
    }
    search->found = true;
    search->contradicted = false;
    search->in_doubt = path->in_doubt;
    search->frame = *frame;
    search->instructions_left = MIN(search->instructions_left, CONFIRMING_INSTRUCTIONS);
}

static void offer_return(Search *search, const Path *path, const Effect *effect) {
    const InstructionSet *set = search->set;
    BareValue sp = path->registers[set->sp];
    /* Another function's return would be no higher than the call, or out of line with it. */
    int32_t rise, in_line = set->link == NO_REGISTER ? 8 : 0;
    if ((distance(sp, path->sp_at_call, &rise) &&
         (rise <= 0 || rise % STACK_ALIGNMENT != in_line)) ||
        (distance(sp, (BareValue){.base = set->sp}, &rise) && rise < 0))
        return;
    BareFrame frame = {0};
    memcpy(frame.registers, path->registers, sizeof frame.registers);
    if (set->link != NO_REGISTER) {
        frame.return_address = path->registers[set->link];
    } else {
        frame.return_address = load(path, sp);
        frame.registers[set->sp] = plus(sp, 8 + (int32_t)effect->extra_popped);
    }
    BareValue fp = {.base = set->fp};
    frame.has_record = is_same(frame.registers[set->fp], word_at(fp)) &&
                       is_same(frame.return_address, word_at(plus(fp, 8)));
    offer(search, path, &frame);
}

/* Where the value that a register had at the start is now. `entry_sp` is the first stack pointer in
 * terms of the present registers. */
static BareValue find_saved(const Search *search, const Path *path, BareValue entry_sp,
                            unsigned number) {
    BareValue first = {.base = number}, first_sp = {.base = search->set->sp};
    int32_t offset;
    for (const Slot *slot = path->slots; slot < path->slots + path->n_slots; slot++)
        if (is_same(slot->value, first) && distance(slot->place, first_sp, &offset) && offset < 0)
            return word_at(plus(entry_sp, offset));
    return is_same(path->registers[number], first) ? first : unknown;
}

static void offer_goal(Search *search, const Path *path) {
    const InstructionSet *set = search->set;
    BareValue sp = {.base = set->sp}, fp = {.base = set->fp}, record = path->registers[set->fp];
    bool pushes = set->link == NO_REGISTER;
    BareFrame frame = {
        .has_record = is_same(load(path, record), fp) &&
                      is_same(load(path, plus(record, 8)),
                              pushes ? word_at(sp) : (BareValue){.base = set->link}),
    };
    int32_t depth;
    BareValue base = frame.has_record ? fp : sp;
    if (!distance(sp, path->registers[base.base], &depth) || depth < 0)
        return;
    BareValue entry_sp = plus(base, depth);
    for (unsigned number = 0; number < EFFECT_REGISTERS; number++)
        frame.registers[number] = find_saved(search, path, entry_sp, number);
    frame.registers[set->sp] = plus(entry_sp, pushes ? 8 : 0);
    frame.return_address = pushes ? word_at(entry_sp) : frame.registers[set->link];
    offer(search, path, &frame);
}

/* False if the place has been visited before. */
static bool visit(Search *search, const Path *path) {
    const BareValue *sp = &path->registers[search->set->sp];
    const BareValue *before = g_hash_table_lookup(search->visited, GSIZE_TO_POINTER(path->address));
    if (before)
        search->sp_varies |= differ(*sp, *before);
    else
        g_hash_table_insert(search->visited, GSIZE_TO_POINTER(path->address),
                            g_memdup2(sp, sizeof *sp));
    return !before;
}

static void follow(Search *search, Path *path) {
    Effect effect;
    while (search->instructions_left-- > 0 && visit(search, path)) {
        if (search->goal && path->address == search->goal)
            offer_goal(search, path);
        if (path->address < search->start || path->address >= search->end ||
            !bare_code_decode(search->code, path->address, &effect) || effect.flow == FLOW_TRAP ||
            (search->start_is_likely && !looks_like_one_function(search, path, &effect)))
            return;
        if (effect.flow == FLOW_RETURN) {
            if (!search->goal)
                offer_return(search, path, &effect);
            return;
        }
        execute(search, path, &effect);
        if (effect.flow == FLOW_CALL && !pass_call(search, path, effect.target) &&
            path->address != search->goal)
            return;
        if (effect.flow == FLOW_JUMP)
            path->address = effect.target;
        if (effect.flow != FLOW_BRANCH)
            continue;
        Path branch = *path;
        branch.address = effect.target;
        if (g_hash_table_contains(search->visited, GSIZE_TO_POINTER(effect.target)))
            visit(search, &branch);
        else if (search->branches->len < BRANCHES_MAX)
            g_array_append_val(search->branches, branch);
    }
}

/* The target of a direct call that ends there, or 0. */
static uint64_t callee_before(const BareCode *code, uint64_t address) {
    Effect effect;
    uint32_t size = code->set->link == NO_REGISTER ? 5 : 4;
    bool is_call = bare_code_decode(code, address - size, &effect) && effect.flow == FLOW_CALL;
    return is_call && effect.size == size ? effect.target : 0;
}

static bool run(Search *search, uint64_t from, bool after_call) {
    g_autoptr(GArray) branches = g_array_new(FALSE, FALSE, sizeof(Path));
    g_autoptr(GHashTable) visited = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const InstructionSet *set = search->set = search->code->set;
    search->branches = branches;
    search->visited = visited;
    search->instructions_left = BARE_INSTRUCTIONS_MAX;
    Path path = {.address = from, .sp_at_call = unknown};
    for (unsigned number = 0; number < EFFECT_REGISTERS; number++)
        path.registers[number].base = number;
    if (after_call && !pass_call(search, &path, callee_before(search->code, from)))
        return false;
    follow(search, &path);
    while (branches->len > 0 && search->instructions_left > 0) {
        path = g_array_index(branches, Path, branches->len - 1);
        g_array_set_size(branches, branches->len - 1);
        follow(search, &path);
    }
    return search->found && !search->contradicted &&
           !(search->sp_varies && search->frame.registers[set->sp].base == set->sp);
}

bool bare_frame_find(BareCode *code, uint64_t address, bool after_call, BareFrame *frame) {
    Search leaving = {.code = code, .end = UINT64_MAX};
    bool returns = run(&leaving, address, after_call);
    *frame = leaving.frame;
    /* Such a return needs no trust in where the function starts. Others may be on another stack. */
    BareValue sp = frame->registers[code->set->sp];
    bool is_sure = returns && !leaving.in_doubt && sp.n_loads == 0 &&
                   (sp.base == code->set->sp || sp.base == code->set->fp);

    Search entering = {.code = code, .goal = address, .end = UINT64_MAX};
    const BareFunction *function = bare_code_function(code, address - after_call);
    if (function) {
        entering.start = function->start;
        entering.end = function->end;
    } else if (!is_sure) {
        entering.start = bare_code_likely_start(code, address - after_call);
        entering.start_is_likely = true;
    }
    if (!entering.start || !run(&entering, entering.start, false))
        return returns;
    if (is_sure) {
        frame->has_record |= entering.frame.has_record;
        return true;
    }
    *frame = entering.frame;
    return function || !returns || !differ(sp, frame->registers[code->set->sp]);
}
