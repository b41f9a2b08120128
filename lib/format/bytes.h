/* Varints, strings and little-endian integers, as docs/store-format.md defines them.
 *
 * A Cursor never reads past its end. After the first bad read it stays failed and gives zeros, so
 * that a decoder checks once, at its end. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const uint8_t *at, *end;
    bool failed;
} Cursor;

static inline Cursor cursor_over(const void *data, size_t size) {
    const uint8_t *start = data ? data : (const void *)"";
    return (Cursor){.at = start, .end = start + size};
}

static inline size_t cursor_left(const Cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static inline uint64_t cursor_fail(Cursor *cursor) {
    cursor->failed = true;
    cursor->at = cursor->end;
    return 0;
}

static inline uint64_t cursor_varint(Cursor *cursor) {
    const uint8_t *at = cursor->at;
    if (G_LIKELY(cursor_left(cursor) >= 3 && (at[0] & at[1] & at[2]) < 0x80)) {
        uint64_t two = at[0] >> 7, three = two & at[1] >> 7;
        cursor->at += 1 + two + three;
        return (at[0] & 0x7f) | ((uint64_t)(at[1] & 0x7f) << 7 & -two) |
               ((uint64_t)at[2] << 14 & -three);
    }
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return cursor_fail(cursor);
}

static inline int64_t cursor_signed(Cursor *cursor) {
    uint64_t value = cursor_varint(cursor);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* A varint that must be below `limit`: an index into a table. */
static inline uint64_t cursor_below(Cursor *cursor, uint64_t limit) {
    uint64_t value = cursor_varint(cursor);
    return value < limit ? value : cursor_fail(cursor);
}

/* The number of items that follow. Each takes a byte at least, which bounds allocations. */
static inline size_t cursor_count(Cursor *cursor) {
    uint64_t value = cursor_varint(cursor);
    return value <= cursor_left(cursor) ? value : cursor_fail(cursor);
}

/* A length and that many bytes. */
static inline Cursor cursor_span(Cursor *cursor) {
    size_t size = cursor_count(cursor);
    Cursor span = {.at = cursor->at, .end = cursor->at + size, .failed = cursor->failed};
    cursor->at += size;
    return span;
}

static inline void cursor_copy(Cursor *cursor, void *out, size_t size) {
    if (size > cursor_left(cursor)) {
        memset(out, (int)cursor_fail(cursor), size);
        return;
    }
    memcpy(out, cursor->at, size);
    cursor->at += size;
}

#define VARINT_MAX_BYTES 10

/* For many values in a row: make room for `n`, write them, and then say where they end. */
static inline uint8_t *varints_begin(GString *out, size_t n) {
    size_t len = out->len;
    if (len + n * VARINT_MAX_BYTES >= out->allocated_len)
        g_string_truncate(g_string_set_size(out, len + n * VARINT_MAX_BYTES), len);
    return (uint8_t *)out->str + len;
}

static inline uint8_t *varint_write(uint8_t *at, uint64_t value) {
    /* Without a branch where it can be: the lengths of offsets cannot be predicted. */
    if (G_LIKELY(value < 1 << 21)) {
        unsigned two = value >= 1 << 7, three = value >= 1 << 14;
        at[0] = (uint8_t)((value & 0x7f) | two << 7);
        at[1] = (uint8_t)((value >> 7 & 0x7f) | three << 7);
        at[2] = (uint8_t)(value >> 14);
        return at + 1 + two + three;
    }
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline void varints_end(GString *out, uint8_t *end) {
    *end = '\0';
    out->len = (size_t)((char *)end - out->str);
}

static inline uint64_t zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline void put_varint(GString *out, uint64_t value) {
    varints_end(out, varint_write(varints_begin(out, 1), value));
}

static inline void put_signed(GString *out, int64_t value) {
    put_varint(out, zigzag(value));
}

static inline void put_bytes(GString *out, const void *data, size_t size) {
    g_string_append_len(out, data, (gssize)size);
}

static inline void put_span(GString *out, const void *data, size_t size) {
    put_varint(out, size);
    put_bytes(out, data, size);
}

/* Writes an interned string's number, from 1, or 0 for NULL. One that is new to `numbers` is added
 * to `strings`, cut at `most` bytes. */
static inline void put_string_number(GString *out, GString *strings, GHashTable *numbers,
                                     const char *text, size_t most) {
    guint number = text ? GPOINTER_TO_UINT(g_hash_table_lookup(numbers, text)) : 0;
    if (text && number == 0) {
        number = g_hash_table_size(numbers) + 1;
        g_hash_table_insert(numbers, (void *)text, GUINT_TO_POINTER(number));
        put_bytes(strings, text, strnlen(text, most));
        g_string_append_c(strings, '\0');
    }
    put_varint(out, number);
}
