#include "lib/v8/v8_string.h"

#define DEPTH_MAX 128
#define PIECES_MAX 4096
#define TRIES 3
#define CHUNK_BYTES 32768

enum { /* offsets */
    LENGTH = 12,
    CONTENT = 16, /* the characters, the first part, the parent or the actual string */
    SECOND = 24,  /* the second part, the offset in the parent, or the external characters */
};

enum { /* bits of the instance type */
    REPRESENTATION = 7,
    FLAT = 0,
    CONCATENATED = 1,
    EXTERNAL = 2,
    SLICED = 3,
    FORWARDED = 5,
    ONE_BYTE = 1 << 3,
    UNCACHED = 1 << 4, /* only a virtual function knows where its characters are */
    NOT_INTERNALIZED = 1 << 5,
    FIRST_OTHER_TYPE = 128,
};

typedef struct {
    V8Heap *heap;
    void (*take)(GArray *out, const uint8_t *bytes, size_t n, size_t width, uint32_t *state);
    GArray *out;
    uint32_t state[2];
    unsigned n_pieces;
} Walk;

bool v8_is_string(V8Heap *heap, uint64_t object) {
    return v8_type(heap, object) < FIRST_OTHER_TYPE;
}

static bool walk_characters(Walk *walk, uint64_t address, uint32_t type, uint64_t from,
                            uint64_t length) {
    size_t width = type & ONE_BYTE ? 1 : 2;
    g_autofree uint8_t *chunk = g_malloc(MIN(length * width, CHUNK_BYTES) + 1);
    for (uint64_t done = 0, n; done < length; done += n) {
        n = MIN(length - done, CHUNK_BYTES / width);
        if (!process_memory_read(walk->heap->memory, address + (from + done) * width, chunk,
                                 n * width))
            return false;
        walk->take(walk->out, chunk, n, width, walk->state);
    }
    return true;
}

// NOLINTBEGIN(misc-no-recursion): the depth is capped
static bool walk_string(Walk *walk, uint64_t holder, uint64_t offset, uint64_t from,
                        uint64_t length, unsigned depth);

static bool walk_content(Walk *walk, uint64_t string, uint32_t type, uint64_t from, uint64_t length,
                         unsigned depth) {
    V8Heap *heap = walk->heap;
    switch (type & REPRESENTATION) {
    case FLAT:
        return walk_characters(walk, string - 1 + CONTENT, type, from, length);
    case EXTERNAL:
        return !(type & UNCACHED) &&
               walk_characters(walk, v8_word(heap, string, SECOND), type, from, length);
    case SLICED:
        return walk_string(walk, string, CONTENT, from + (v8_word(heap, string, SECOND) >> 32),
                           length, depth);
    case FORWARDED:
        return walk_string(walk, string, CONTENT, from, length, depth);
    case CONCATENATED: {
        uint64_t split = v8_word32(heap, v8_word(heap, string, CONTENT), LENGTH);
        uint64_t n_first = from < split ? MIN(length, split - from) : 0;
        return walk_string(walk, string, CONTENT, from, n_first, depth) &&
               walk_string(walk, string, SECOND, from + n_first - split, length - n_first, depth) &&
               split == v8_word32(heap, v8_word(heap, string, CONTENT), LENGTH);
    }
    default:
        return false;
    }
}

/* An internalized string is old, and so stays where it is. */
static bool walk_string(Walk *walk, uint64_t holder, uint64_t offset, uint64_t from,
                        uint64_t length, unsigned depth) {
    V8Heap *heap = walk->heap;
    if (length == 0)
        return true;
    bool may_move = v8_type(heap, v8_word(heap, holder, offset)) & NOT_INTERNALIZED;
    if (may_move)
        process_memory_forget(heap->memory);
    uint64_t string = v8_word(heap, holder, offset);
    uint32_t type = v8_type(heap, string);
    if (type >= FIRST_OTHER_TYPE || depth == DEPTH_MAX || ++walk->n_pieces > PIECES_MAX ||
        from + length > v8_word32(heap, string, LENGTH) ||
        !walk_content(walk, string, type, from, length, depth + 1))
        return false;
    if (may_move)
        process_memory_forget(heap->memory);
    return v8_type(heap, string) == type && v8_word(heap, holder, offset) == string;
}
// NOLINTEND(misc-no-recursion)

/* Reads the first `most` characters at most, and says how long the string is. */
static bool walk_with_retries(Walk *walk, uint64_t holder, uint64_t offset, uint32_t most,
                              uint32_t *length) {
    V8Heap *heap = walk->heap;
    for (unsigned i = 0; i < TRIES; i++) {
        uint64_t string = v8_word(heap, holder, offset);
        *length = v8_word32(heap, string, LENGTH);
        g_array_set_size(walk->out, 0);
        walk->state[0] = walk->state[1] = walk->n_pieces = 0;
        if (v8_is_string(heap, string) &&
            walk_string(walk, holder, offset, 0, MIN(*length, most), 0) &&
            *length == v8_word32(heap, v8_word(heap, holder, offset), LENGTH))
            return true;
        process_memory_forget(heap->memory);
    }
    return false;
}

static uint32_t character_at(const uint8_t *bytes, size_t i, size_t width) {
    return width == 1 ? bytes[i] : bytes[2 * i] | (uint32_t)bytes[2 * i + 1] << 8;
}

static void take_text(GArray *out, const uint8_t *bytes, size_t n, size_t width,
                      G_GNUC_UNUSED uint32_t *state) { // NOLINT(readability-non-const-parameter)
    for (size_t i = 0; i < n; i++) {
        gunichar character = character_at(bytes, i, width);
        gunichar *last = out->len > 0 ? &g_array_index(out, gunichar, out->len - 1) : NULL;
        if (last && *last >> 10 == 0xd800 >> 10 && character >> 10 == 0xdc00 >> 10)
            *last = 0x10000 + ((*last & 0x3ff) << 10 | (character & 0x3ff));
        else
            g_array_append_val(out, character);
    }
}

char *v8_string_text(V8Heap *heap, uint64_t object, uint64_t offset) {
    g_autoptr(GArray) characters = g_array_new(false, false, sizeof(gunichar));
    Walk walk = {.heap = heap, .take = take_text, .out = characters};
    uint32_t length;
    if (!walk_with_retries(&walk, object, offset, V8_TEXT_MAX_CHARACTERS, &length))
        return NULL;
    GString *text = g_string_sized_new(characters->len);
    for (guint i = 0; i < characters->len; i++) {
        gunichar character = g_array_index(characters, gunichar, i);
        g_string_append_unichar(text,
                                character && g_unichar_validate(character) ? character : 0xfffd);
    }
    return g_string_free(text, false);
}

/* The state is the count of characters so far, and that count after the last carriage return. */
static void take_lines(GArray *out, const uint8_t *bytes, size_t n, size_t width, uint32_t *state) {
    bool only_line_feeds = width == 1 && !memchr(bytes, '\r', n);
    for (size_t i = 0; i < n && out->len <= V8_LINES_MAX; i++) {
        if (only_line_feeds) {
            const uint8_t *next = memchr(bytes + i, '\n', n - i);
            i = next ? (size_t)(next - bytes) : n - 1;
        }
        uint32_t character = character_at(bytes, i, width), after = state[0] + i + 1;
        if (character == '\n' && state[1] && state[1] == after - 1)
            g_array_index(out, uint32_t, out->len - 1) = after;
        else if (character == '\n' || character == '\r' || (character | 1) == 0x2029)
            g_array_append_val(out, after);
        if (character == '\r')
            state[1] = after;
    }
    state[0] += n;
}

GArray *v8_string_line_starts(V8Heap *heap, uint64_t object, uint64_t offset) {
    g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint32_t));
    Walk walk = {.heap = heap, .take = take_lines, .out = starts};
    uint32_t length = v8_word32(heap, v8_word(heap, object, offset), LENGTH);
    return length <= V8_SOURCE_MAX_CHARACTERS &&
                   walk_with_retries(&walk, object, offset, V8_SOURCE_MAX_CHARACTERS, &length) &&
                   length <= V8_SOURCE_MAX_CHARACTERS && starts->len <= V8_LINES_MAX
               ? g_steal_pointer(&starts)
               : NULL;
}
