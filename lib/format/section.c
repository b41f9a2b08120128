#include "lib/format/section.h"

void put_section(GString *out, SectionKind kind, SectionNeed need, const void *data, size_t size) {
    put_varint(out, (uint64_t)kind << 1 | need);
    put_span(out, data, size);
}

bool sections_read(Cursor *in, Sections *sections, GError **error) {
    *sections = (Sections){0};
    while (cursor_left(in) > 0) {
        uint64_t head = cursor_varint(in), kind = head >> 1;
        Cursor content = cursor_span(in);
        bool is_known = kind < N_SECTION_KINDS;
        if (in->failed || kind == 0 || (is_known && sections->of[kind].at))
            cursor_fail(in);
        else if (is_known)
            sections->of[kind] = content;
        else if ((head & 1) == SECTION_REQUIRED)
            return fail_newer(error, "section kind", kind);
        else
            sections->has_unknown = true;
    }
    return true;
}

bool fail_newer(GError **error, const char *what, uint64_t number) {
    return FAIL(error, ERROR_UNSUPPORTED,
                "was written by a newer everprof (it has %s %" G_GUINT64_FORMAT
                "); upgrade everprof to use it",
                what, number);
}
