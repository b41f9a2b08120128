#include "lib/jit/perf_map.h"

static const char *skip_blanks(const char *at) {
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

/* A number and the blanks after it. */
static bool parse_number(const char **at, uint64_t *value) {
    if (!g_ascii_isxdigit(**at))
        return false;
    char *digits_end;
    *value = g_ascii_strtoull(*at, &digits_end, 16);
    *at = skip_blanks(digits_end);
    return *at > digits_end;
}

/* The newline at `end` stops every scan. */
static bool parse_line(const char *at, const char *end, JitEntry *entry) {
    uint64_t size;
    at = skip_blanks(at);
    if (!parse_number(&at, &entry->start) || !parse_number(&at, &size) ||
        !jit_range_is_sound(entry->start, size))
        return false;
    entry->size = (uint32_t)size;
    size_t length = MIN((size_t)(end - at), JIT_NAME_MAX);
    memcpy(entry->name, at, length);
    entry->name[length] = '\0';
    return *g_strchomp(entry->name) != '\0';
}

void perf_map_parse(const char *text, size_t size, uint64_t last_ns, JitEntryHandler *handle,
                    void *data) {
    JitEntry entry = {0};
    for (const char *end; size > 0 && (end = memchr(text, '\n', size)); text = end + 1) {
        size -= (size_t)(end + 1 - text);
        entry.time_ns = size == 0 ? last_ns : 0;
        if (parse_line(text, end, &entry))
            handle(&entry, data);
    }
}
