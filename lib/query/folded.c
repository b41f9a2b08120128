#include "lib/query/folded.h"

#include "lib/base/wording.h"

void folded_note(FoldedNotes *notes, const Slice *slice, TimeRange range) {
    if (!(slice->flags & SLICE_FOLDED))
        return;
    int64_t last_ns = slice_last_start_ns(slice);
    span_widen(&notes->span, slice_span(slice));
    notes->widened |= slice->start_ns < range.since_ns || last_ns >= range.until_ns;
}

bool folded_check_selectors(const FoldedNotes *notes, Filter *const *filters, GError **error) {
    static const Selector dropped[] = {SELECT_PID, SELECT_TID, SELECT_CPU, SELECT_JOB, SELECT_RANK};
    for (size_t i = 0; !span_is_empty(notes->span) && i < G_N_ELEMENTS(dropped); i++) {
        if (!filters[dropped[i]])
            continue;
        g_autofree char *end =
            time_format_local(notes->span.to_ns + (int64_t)NS_PER_SECOND - 1, "%F %T");
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s%s cannot select among folded samples, which keep only their program and "
                    "cgroup; add %ssince '%s', or select with %s",
                    OPTION_DASHES, selector_flag(dropped[i]), OPTION_DASHES, end,
                    wording("--app or --cgroup", "app or cgroup"));
    }
    return true;
}

void folded_add_notices(const FoldedNotes *notes, const Query *query, Profile *profile) {
    if (span_is_empty(notes->span))
        return;
    const Keys *keys = &query->keys;
    g_autoptr(GString) losses = g_string_new(NULL);
    if (notes->widened)
        g_string_append(losses, "; the range is widened to the folded buckets that it overlaps");
    if (keys_have(keys, KEY_PROCESS) || keys_have(keys, KEY_THREAD) || keys_have(keys, KEY_CPU))
        g_string_append(losses, "; their processes, threads and CPUs are unknown");
    if (keys_have(keys, KEY_JOB) || keys_have(keys, KEY_RANK))
        g_string_append(losses, "; their jobs and ranks are unknown");
    if (query->stacks)
        g_string_append(losses, "; their stacks hold whole functions, without inlined ones");
    if (losses->len == 0)
        return;
    g_autofree char *span = time_format_span(notes->span.from_ns, notes->span.to_ns, "%T");
    g_ptr_array_add(profile->notices,
                    g_strdup_printf("the samples of %s are folded%s", span, losses->str));
}
