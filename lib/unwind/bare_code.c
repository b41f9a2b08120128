#include "lib/unwind/bare_code.h"

#include <string.h>

#define CALL_MAX_BYTES 8
#define RESET_MAX_BYTES 24

void bare_code_clear(BareCode *code) {
    g_clear_pointer(&code->referenced, g_array_unref);
}

/* The last that starts at or before the address, of items that begin with their start. */
static const void *last_from(const void *items, size_t n, size_t size, uint64_t address) {
    const char *found = NULL, *first = items;
    while (n > 0) {
        const char *middle = first + n / 2 * size;
        uint64_t start;
        memcpy(&start, middle, sizeof start);
        if (start <= address) {
            found = middle;
            first = middle + size;
        }
        n = (n - (start <= address)) / 2;
    }
    return found;
}

const BarePiece *bare_code_piece(const BareCode *code, uint64_t address) {
    const BarePiece *piece = last_from(code->pieces, code->n_pieces, sizeof *piece, address);
    return piece && address < piece->end ? piece : NULL;
}

static bool decode_in(const BareCode *code, const BarePiece *piece, uint64_t address,
                      Effect *effect) {
    if (!piece || address >= piece->end || piece->at > code->n_bytes ||
        piece->end - piece->start > code->n_bytes - piece->at)
        return false;
    *effect = code->set->decode(code->bytes + piece->at + (address - piece->start),
                                piece->end - address, address);
    return true;
}

bool bare_code_decode(const BareCode *code, uint64_t address, Effect *effect) {
    return decode_in(code, bare_code_piece(code, address), address, effect);
}

bool bare_code_may_follow_call(const BareCode *code, uint64_t address) {
    const BarePiece *piece = bare_code_piece(code, address - 1);
    for (uint64_t size = 1; piece && size <= MIN(CALL_MAX_BYTES, address - piece->start); size++) {
        Effect effect;
        if (!decode_in(code, piece, address - size, &effect) ||
            (effect.flow == FLOW_CALL && effect.size == size))
            return true;
    }
    return false;
}

bool bare_code_resets_fp_before(const BareCode *code, uint64_t address) {
    for (uint64_t start = address - RESET_MAX_BYTES; start < address; start++) {
        Effect effect;
        if (!bare_code_decode(code, start, &effect) || effect.clobbered != 1u << code->set->fp)
            continue;
        uint64_t at = start;
        while (at < address && bare_code_decode(code, at, &effect) && effect.flow < FLOW_JUMP)
            at += effect.size;
        if (at == address)
            return true;
    }
    return false;
}

static const BareFunction *last_function(const BareCode *code, uint64_t address) {
    return last_from(code->functions, code->n_functions, sizeof(BareFunction), address);
}

const BareFunction *bare_code_function(const BareCode *code, uint64_t address) {
    const BareFunction *function = last_function(code, address);
    return function && address < function->end ? function : NULL;
}

bool bare_code_starts_function(const BareCode *code, uint64_t address) {
    const BareFunction *function = last_function(code, address);
    return function && function->start == address;
}

/* arm64 forms a function's address in two steps, its page and the rest; in one, a jump table's. */
static void add_references(BareCode *code, const BarePiece *piece, GHashTable *found) {
    uint64_t pages[EFFECT_REGISTERS] = {0};
    Effect effect;
    for (uint64_t address = piece->start; decode_in(code, piece, address, &effect);
         address += effect.size) {
        uint64_t target = effect.flow == FLOW_CALL ? effect.target : effect.formed;
        if (effect.formed && effect.clobbered && code->set->link != NO_REGISTER) {
            pages[__builtin_ctz(effect.clobbered)] = effect.formed;
            target = 0;
        } else if (effect.n_moves == 1 && effect.moves[0].kind == MOVE_ADD &&
                   pages[effect.moves[0].base]) {
            target = pages[effect.moves[0].base] + (uint64_t)effect.moves[0].offset;
            pages[effect.moves[0].base] = 0;
        }
        for (uint32_t left = effect.formed ? 0 : effect.clobbered; left; left &= left - 1)
            pages[__builtin_ctz(left)] = 0;
        if (target && bare_code_piece(code, target) &&
            g_hash_table_add(found, GSIZE_TO_POINTER(target)))
            g_array_append_val(code->referenced, target);
    }
}

static int compare_addresses(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

uint64_t bare_code_likely_start(BareCode *code, uint64_t address) {
    if (!code->referenced) {
        g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
        code->referenced = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        for (size_t i = 0; i < code->n_pieces; i++)
            add_references(code, &code->pieces[i], found);
        g_array_sort(code->referenced, compare_addresses);
    }
    const uint64_t *referenced =
        last_from(code->referenced->data, code->referenced->len, sizeof *referenced, address);
    const BareFunction *function = last_function(code, address);
    const BarePiece *piece = bare_code_piece(code, address);
    uint64_t start = MAX(referenced ? *referenced : 0, function ? function->start : 0);
    return piece && start >= piece->start ? start : 0;
}
