#include "tools/push/stretches.h"

#include "lib/base/text.h"

Stretch stretch_of_slice(const Manifest *manifest, const Slice *slice) {
    char run[2 * sizeof slice->run + 1];
    for (size_t i = 0; i < sizeof slice->run; i++)
        g_snprintf(run + 2 * i, 3, "%02x", slice->run[i]);
    g_autofree char *host = text_printable(manifest_host(manifest, slice->host)->name ?: "");
    return (Stretch){.run = g_intern_string(run),
                     .host = g_intern_string(host),
                     .note = g_intern_string(""),
                     .first = slice->sequence,
                     .last = slice_last_sequence(slice),
                     .span = slice_span(slice)};
}

GArray *stretches_new(void) {
    return g_array_new(FALSE, FALSE, sizeof(Stretch));
}

void stretches_add(GArray *set, const Stretch *stretch) {
    for (guint i = set->len; i-- > 0;) {
        Stretch *before = stretches_at(set, i);
        if (before->run == stretch->run && before->host == stretch->host &&
            before->note == stretch->note && before->last + 1 == stretch->first) {
            before->last = stretch->last;
            span_widen(&before->span, stretch->span);
            return;
        }
    }
    g_array_append_vals(set, stretch, 1);
}

void stretches_add_all(GArray *set, const GArray *more) {
    for (guint i = 0; i < more->len; i++)
        stretches_add(set, stretches_at(more, i));
}

void stretches_remove(GArray *set, const Stretch *cut) {
    for (guint i = set->len; i-- > 0;) {
        Stretch before = *stretches_at(set, i), after = before;
        if (before.run != cut->run || before.last < cut->first || before.first > cut->last)
            continue;
        g_array_remove_index(set, i);
        if (after.last > cut->last) {
            after.first = cut->last + 1;
            after.span.from_ns = MIN(cut->span.to_ns, after.span.to_ns);
            g_array_insert_val(set, i, after);
        }
        if (before.first < cut->first) {
            before.last = cut->first - 1;
            before.span.to_ns = MAX(cut->span.from_ns, before.span.from_ns);
            g_array_insert_val(set, i, before);
        }
    }
}

void stretches_remove_all(GArray *set, const GArray *cuts) {
    for (guint i = 0; i < cuts->len; i++)
        stretches_remove(set, stretches_at(cuts, i));
}

GArray *stretches_without(const GArray *set, const GArray *cuts) {
    GArray *rest = stretches_new();
    g_array_append_vals(rest, set->data, set->len);
    stretches_remove_all(rest, cuts);
    return rest;
}
