#include "lib/v8/v8_positions.h"

#include "lib/base/order.h"

#define LAST_PREFIX 3 /* bytecodes up to this one widen the next one's operands */
#define HEADER_RELOCATIONS 16
#define EXIT_RECORD_BYTES 21
#define SAFEPOINTS_HEADER_BYTES 16

/* Each entry has the differences from the last one. The sign of the offset's marks a statement.
 * Offsets start at -1, which stands for the entry into the function. */
static GArray *read_positions(V8Heap *heap, uint64_t table) {
    GArray *ranges = g_array_new(false, false, sizeof(V8Range));
    g_autoptr(GBytes) bytes = v8_byte_array(heap, table);
    Cursor in = v8_cursor(bytes);
    for (uint64_t after_offset = 0, packed = 0; cursor_left(&in) > 0;) {
        int64_t distance = cursor_signed(&in);
        after_offset += (uint64_t)(distance < 0 ? -(distance + 1) : distance);
        packed += (uint64_t)cursor_signed(&in);
        V8Range range = v8_unpack_position(MAX(after_offset, 1) - 1, packed);
        if (in.failed || after_offset > INT32_MAX ||
            (ranges->len > 0 &&
             range.offset < g_array_index(ranges, V8Range, ranges->len - 1).offset))
            return g_array_set_size(ranges, 0);
        g_array_append_val(ranges, range);
    }
    return ranges;
}

static GArray *read_bytecode_positions(V8Heap *heap, uint64_t bytecode) {
    return read_positions(heap, v8_member(heap, bytecode, V8_BYTECODE_POSITIONS));
}

/* 0 if it is no bytecode. */
static uint32_t bytecode_size(const V8Layout *layout, const uint8_t *bytes, size_t left) {
    if (left == 0 || bytes[0] > LAST_PREFIX)
        return left > 0 ? layout->bytecode_sizes[0][bytes[0]] : 0;
    return left > 1 ? 1U + layout->bytecode_sizes[1 + bytes[0] % 2][bytes[1]] : 0;
}

/* Baseline code has a table of lengths: its prologue's, and that of each bytecode's instructions.
 */
static GArray *read_baseline_positions(V8Heap *heap, uint64_t code) {
    uint64_t bytecode = v8_bytecode_of(heap, code);
    size_t size = v8_length(heap, bytecode);
    g_autoptr(GArray) by_bytecode = read_bytecode_positions(heap, bytecode);
    g_autoptr(GBytes) body = v8_bytes(heap, bytecode - 1 + v8_field(heap, V8_BYTECODE_DATA), size);
    g_autoptr(GBytes) table = v8_byte_array(heap, v8_member(heap, code, V8_CODE_POSITIONS));
    Cursor lengths = v8_cursor(table);
    GArray *ranges = g_array_new(false, false, sizeof(V8Range));
    uint64_t offset = cursor_below(&lengths, V8_CODE_MAX_BYTES);
    size_t at = 0;
    for (guint next = 0; body && cursor_left(&lengths) > 0 && offset < V8_CODE_MAX_BYTES;) {
        uint32_t n = bytecode_size(heap->layout, v8_cursor(body).at + at, size - at);
        if (n == 0 || n > size - at)
            break;
        for (; next < by_bytecode->len && g_array_index(by_bytecode, V8Range, next).offset <= at;
             next++) {
            V8Range range = {next == 0 ? 0 : offset, 0,
                             g_array_index(by_bytecode, V8Range, next).position};
            g_array_append_val(ranges, range);
        }
        at += n;
        offset += cursor_below(&lengths, V8_CODE_MAX_BYTES);
    }
    bool agree = at == size && !lengths.failed && cursor_left(&lengths) == 0;
    return agree ? ranges : g_array_set_size(ranges, 0);
}

static uint32_t take_number(Cursor *in, size_t size) {
    uint64_t number = 0;
    cursor_copy(in, &number, size);
    return number;
}

/* Relocations are written backward. Each exit to the deoptimizer has four in a row, with kinds that
 * follow each other: the position, the inlining, the reason and the exit's number. Returns a range
 * for each number. */
static GArray *read_exits(V8Heap *heap, const V8Object *code) {
    uint64_t header = code->start - v8_field(heap, V8_CODE_HEADER_BYTES) + 1;
    g_autoptr(GBytes) table = v8_byte_array(heap, v8_word(heap, header, HEADER_RELOCATIONS));
    GArray *exits = g_array_new(false, false, sizeof(V8Range));
    Cursor all = v8_cursor(table);
    for (size_t end = cursor_left(&all); end >= EXIT_RECORD_BYTES; end--) {
        uint8_t record[EXIT_RECORD_BYTES];
        for (size_t i = 0; i < sizeof record; i++)
            record[i] = all.at[end - 1 - i];
        uint32_t position, inlining, number;
        memcpy(&position, record + 2, sizeof position);
        memcpy(&inlining, record + 8, sizeof inlining);
        memcpy(&number, record + 17, sizeof number);
        uint8_t kind = record[0];
        if (kind % 4 == 3 && record[6] == kind + 4 && record[12] == kind + 8 &&
            record[15] == kind + 12 && !(record[7] | record[13] | record[16]) &&
            number == exits->len)
            g_array_append_vals(exits, &(V8Range){0, inlining + 1, position + 1}, 1);
    }
    return exits;
}

static int compare_ranges(gconstpointer a, gconstpointer b) {
    return ORDER(((const V8Range *)a)->offset, ((const V8Range *)b)->offset);
}

static void add_call(GArray *ranges, uint32_t return_offset, V8Range exit) {
    exit.offset = return_offset - 1;
    g_array_append_val(ranges, exit);
    g_array_append_vals(ranges, &(V8Range){.offset = return_offset}, 1);
}

/* Maglev makes no table of positions. But each call that may run JavaScript has a safepoint, which
 * names an exit to the deoptimizer, and that has the call's position. When the code is deoptimized,
 * the return address is changed to the exit's. The table of safepoints follows the instructions. */
static GArray *read_maglev_calls(V8Heap *heap, const V8Object *code) {
    GArray *ranges = g_array_new(false, false, sizeof(V8Range));
    g_autoptr(GArray) exits = read_exits(heap, code);
    uint64_t table = code->start + code->size;
    uint64_t counts =
        process_memory_number(heap->memory, table + v8_field(heap, V8_SAFEPOINTS_LENGTH), 8);
    uint32_t n = (uint32_t)counts, widths = counts >> 32;
    size_t registers_bytes = widths >> 1 & 7, offset_bytes = widths >> 4 & 7,
           exit_bytes = widths >> 7 & 7;
    size_t entry_bytes = 2 * offset_bytes + exit_bytes + 1 + registers_bytes;
    g_autoptr(GBytes) entries =
        widths & 1 ? v8_bytes(heap, table + SAFEPOINTS_HEADER_BYTES, n * entry_bytes) : NULL;
    for (Cursor in = v8_cursor(entries); cursor_left(&in) > 0;) {
        uint32_t return_offset = take_number(&in, offset_bytes);
        uint32_t after_exit = take_number(&in, exit_bytes);
        uint32_t exit_offset = take_number(&in, offset_bytes) - 1;
        take_number(&in, 1 + registers_bytes);
        if (after_exit == 0)
            continue;
        if (after_exit > exits->len || return_offset == 0 || return_offset > exit_offset ||
            exit_offset >= code->size)
            return g_array_set_size(ranges, 0);
        add_call(ranges, return_offset, g_array_index(exits, V8Range, after_exit - 1));
        add_call(ranges, exit_offset, g_array_index(exits, V8Range, after_exit - 1));
    }
    g_array_sort(ranges, compare_ranges);
    return ranges;
}

GArray *v8_positions_read(V8Heap *heap, const V8Object *object) {
    if (object->kind == V8_BYTECODE)
        return read_bytecode_positions(heap, object->object);
    if (object->kind == V8_BASELINE)
        return read_baseline_positions(heap, object->object);
    g_autoptr(GArray) ranges =
        read_positions(heap, v8_member(heap, object->object, V8_CODE_POSITIONS));
    return ranges->len == 0 && object->is_maglev ? read_maglev_calls(heap, object)
                                                 : g_steal_pointer(&ranges);
}
