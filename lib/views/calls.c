#include "lib/views/calls.h"

#include "lib/base/hash.h"
#include "lib/base/numbering.h"
#include "lib/views/function_stacks.h"
#include "lib/views/outer_frames.h"

const char *calls_explain_loss(const Profile *profile) {
    if (profile->stacks->some_damaged)
        return "stacks were recorded, but the files named above are damaged";
    return profile->stacks->some_not_archived
               ? "read the store itself, or an archive that was written without --no-stacks"
               : NULL;
}

bool calls_check(const Profile *profile, GError **error) {
    const char *remedy =
        profile->coverage.flags & SLICE_STACKS ? "try another time range" : STACKS_REMEDY;
    return !profile->selected || profile->stacks->absent < profile->selected ||
           FAIL(error, ERROR_UNSUPPORTED, "the selected samples have no call stacks; %s",
                calls_explain_loss(profile) ?: remedy);
}

typedef struct {
    const Profile *profile;
    const uint32_t *groups;
    size_t width;             /* amounts for a group */
    Amount *sums;             /* of the current origin */
    const StackCount **added; /* for each group: the latest count in its sums, or NULL */
    GArray *touched;          /* uint32_t: the groups that have one */
} Summing;

static void add_stack(Summing *summing, const StackCount *count) {
    const Stacks *stacks = summing->profile->stacks;
    for (uint32_t node = count->node; node; node = stacks_node(stacks, node)->caller) {
        uint32_t group = summing->groups[node];
        if (!group || summing->added[group] == count)
            continue;
        if (!summing->added[group])
            g_array_append_val(summing->touched, group);
        summing->added[group] = count;
        Amount *sum = &summing->sums[group * summing->width + count->event];
        amount_add(sum, count->amount);
        if (node == count->node)
            amount_add(sum + summing->width / 2, count->amount);
    }
}

void calls_sum(const Profile *profile, const uint32_t *groups, uint32_t n_groups,
               GroupVisitor *visit, void *data) {
    size_t width = 2 * (size_t)profile->events->len;
    g_autofree Amount *sums = g_new0(Amount, ((size_t)n_groups + 1) * width);
    g_autofree const StackCount **added = g_new0(const StackCount *, (size_t)n_groups + 1);
    g_autoptr(GArray) touched = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    Summing summing = {profile, groups, width, sums, added, touched};
    g_autoptr(GPtrArray) counts = stacks_counts_by_origin(profile->stacks);
    for (guint i = 0; i < counts->len; i++) {
        const StackCount *count = counts->pdata[i];
        add_stack(&summing, count);
        if (i + 1 < counts->len && ((StackCount *)counts->pdata[i + 1])->origin == count->origin)
            continue;
        for (guint t = 0; t < touched->len; t++) {
            uint32_t group = g_array_index(touched, uint32_t, t);
            visit(group, count->origin, &sums[group * width], data);
            memset(&sums[group * width], 0, width * sizeof *sums);
            added[group] = NULL;
        }
        g_array_set_size(touched, 0);
    }
}

/* For each frame, the number of its place as far as the keys tell places apart. */
static uint32_t *number_places(const Stacks *stacks, const Keys *keys, Numbering *places) {
    uint32_t *numbers = g_new(uint32_t, stacks->frames->len);
    for (guint i = 0; i < stacks->frames->len; i++) {
        const Place *whole = &((const NamedFrame *)stacks->frames->pdata[i])->place;
        Place place = place_by_keys(whole, keys);
        numbers[i] = numbering_add(places, &place);
    }
    return numbers;
}

/* `amounts` may be NULL. */
static Row *add_row(GPtrArray *rows, const Profile *profile, const Origin *origin,
                    const Place *place, const Amount *amounts) {
    size_t size = 2 * sizeof(Amount) * profile->events->len;
    Row *row = g_malloc0(sizeof(Row) + size);
    *row = (Row){origin, *place};
    if (amounts)
        memcpy(row->amounts, amounts, size);
    g_ptr_array_add(rows, row);
    return row;
}

static const char *frame_name(const NamedFrame *frame) {
    const Place *place = &frame->place;
    if (place->function)
        return place->function->linker_name;
    return place->image->kind == IMAGE_LABEL ? place->image->path : NULL;
}

/* An inlined function is a frame like any other here. */
static bool keeps_frame(Filter *filter, const NamedFrame *frame) {
    RuntimeFunction runtime;
    FunctionFacts facts = function_facts(frame->place.function, &runtime);
    facts.name = frame->place.function ? facts.name : frame_name(frame);
    return filter_keeps_function(filter, &facts);
}

/* For each frame, whether the filter keeps it. */
static bool *match_frames(const Stacks *stacks, Filter *filter, CallView *view) {
    bool *matched = g_new0(bool, stacks->frames->len);
    for (uint32_t i = 1; i < stacks->nodes->len; i++)
        matched[stacks_node(stacks, i)->frame->number] = true;
    for (guint i = 0; filter_needs_survey(filter) && i < stacks->frames->len; i++)
        if (matched[i])
            keeps_frame(filter, stacks->frames->pdata[i]);
    g_autoptr(GHashTable) names = g_hash_table_new(hash_text, g_str_equal);
    for (guint i = 0; i < stacks->frames->len; i++) {
        const char *name = frame_name(stacks->frames->pdata[i]);
        matched[i] = matched[i] && keeps_frame(filter, stacks->frames->pdata[i]);
        Function *function = ((const NamedFrame *)stacks->frames->pdata[i])->place.function;
        if (function && function->language)
            name = function_label(function);
        if (matched[i] && g_hash_table_add(names, (char *)(name ?: UNKNOWN_NAME)) && !view->match)
            view->match = g_strdup(function_label(function) ?: name ?: UNKNOWN_NAME);
    }
    view->n_matched = g_hash_table_size(names);
    view->misses = filter_describe_misses(filter);
    return matched;
}

static Focus *sum_focus(const Profile *profile, const bool *matched) {
    const Stacks *stacks = profile->stacks;
    g_autofree struct {
        bool anywhere, outermost;
    } *paths = g_malloc0_n(stacks->nodes->len, sizeof *paths);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const StackNode *node = stacks_node(stacks, i);
        paths[i] = paths[node->caller];
        paths[i].anywhere |= matched[node->frame->number];
        paths[i].outermost |= matched[node->frame->number] && !node->caller;
    }
    Focus *focus = g_new0(Focus, profile->events->len);
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        if (paths[count->node].anywhere)
            amount_add(&focus[count->event].total, count->amount);
        if (paths[count->node].outermost)
            amount_add(&focus[count->event].outermost, count->amount);
        if (matched[stacks_node(stacks, count->node)->frame->number])
            amount_add(&focus[count->event].self, count->amount);
    }
    return focus;
}

/* The frame in whose row a node counts, or NULL. */
static const NamedFrame *row_frame(const Stacks *stacks, const StackNode *node, CallKind kind,
                                   const bool *matched) {
    const NamedFrame *caller = stacks_node(stacks, node->caller)->frame;
    if (matched && kind == CALLS_CALLERS)
        return matched[node->frame->number] ? caller : NULL;
    return !matched || (caller && matched[caller->number]) ? node->frame : NULL;
}

typedef struct {
    const Profile *profile;
    const Numbering *places;
    const bool *real, *outer; /* for each place */
    CallView *view;
} Viewing;

static void add_view_row(uint32_t group, const Origin *origin, const Amount *amounts, void *data) {
    const Viewing *viewing = data;
    guint n_events = viewing->profile->events->len;
    g_autofree Amount *own = NULL;
    if (viewing->view->kind == CALLS_INNERMOST) {
        own = g_new(Amount, 2 * (size_t)n_events);
        uint64_t samples = 0;
        for (guint e = 0; e < n_events; e++)
            samples += (own[e] = own[n_events + e] = amounts[n_events + e]).samples;
        if (samples == 0)
            return;
        amounts = own;
    }
    Row *row = add_row(viewing->view->rows, viewing->profile, origin,
                       numbering_key(viewing->places, group), amounts);
    if (viewing->real[group])
        g_hash_table_add(viewing->view->real_rows, row);
    if (viewing->outer[group])
        g_hash_table_add(viewing->view->outer_rows, row);
}

/* Marks the groups whose samples almost all pass through outer frames. */
static void mark_outer(const Stacks *stacks, const uint32_t *groups, uint32_t n_groups,
                       bool *outer) {
    g_autofree uint64_t *passed = outer_frames_find(stacks);
    g_autofree uint64_t *totals = g_new0(uint64_t, stacks->nodes->len + 1);
    g_autofree struct {
        uint64_t passed, total;
    } *sums = g_malloc0_n((size_t)n_groups + 1, sizeof *sums);
    for (guint i = 0; i < stacks->counts->len; i++)
        totals[stacks_count(stacks, i)->node] += stacks_count(stacks, i)->amount.samples;
    for (uint32_t i = stacks->nodes->len; i-- > 1;) {
        totals[stacks_node(stacks, i)->caller] += totals[i];
        sums[groups[i]].passed += passed[i];
        sums[groups[i]].total += totals[i];
    }
    for (uint32_t group = 1; group <= n_groups; group++)
        outer[group] = percent_of(sums[group].passed, sums[group].total) >= LEAST_PASSED_PERCENT;
}

static void fill_view(CallView *view, const Profile *profile, const Keys *keys,
                      const bool *matched) {
    const Stacks *stacks = profile->stacks;
    g_autoptr(Numbering) places = numbering_new(sizeof(Place));
    g_autofree uint32_t *numbers = number_places(stacks, keys, places);
    g_autofree uint32_t *groups = g_new0(uint32_t, stacks->nodes->len);
    g_autofree bool *real = g_new0(bool, (size_t)numbering_size(places) + 1);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const NamedFrame *frame = row_frame(stacks, stacks_node(stacks, i), view->kind, matched);
        groups[i] = frame ? numbers[frame->number] : 0;
        real[groups[i]] |= frame && !frame->inlined;
    }
    g_autofree bool *outer = g_new0(bool, (size_t)numbering_size(places) + 1);
    if (view->kind == CALLS_INCLUSIVE &&
        (keys_have(keys, KEY_SYMBOL) || keys_have(keys, KEY_FUNCTION)))
        mark_outer(stacks, groups, numbering_size(places), outer);
    calls_sum(profile, groups, numbering_size(places), add_view_row,
              &(Viewing){profile, places, real, outer, view});
}

static bool is_about_functions(const Profile *profile, const Keys *keys, const bool *matched) {
    const GPtrArray *frames = profile->stacks->frames;
    for (guint i = 0; matched && i < frames->len; i++)
        if (matched[i] && ((const NamedFrame *)frames->pdata[i])->place.image->language)
            return true;
    return keys_have(keys, KEY_FUNCTION) && !keys_have(keys, KEY_SYMBOL) &&
           profile->runtime_functions->len > 0;
}

CallView *call_view_new(const Profile *profile, const Keys *keys, CallKind kind,
                        const char *const *patterns, GError **error) {
    if (!calls_check(profile, error))
        return NULL;
    g_autoptr(Filter) filter = NULL;
    if (patterns && !(filter = filter_new(SELECT_SYMBOL, patterns, error)))
        return NULL;
    CallView *view = g_new(CallView, 1);
    *view = (CallView){.kind = kind,
                       .rows = g_ptr_array_new_with_free_func(g_free),
                       .real_rows = g_hash_table_new(NULL, NULL),
                       .outer_rows = g_hash_table_new(NULL, NULL)};
    g_autofree bool *matched = filter ? match_frames(profile->stacks, filter, view) : NULL;
    Profile viewed = *profile;
    if (is_about_functions(profile, keys, matched))
        viewed.stacks = function_stacks_new(profile->stacks, matched);
    view->focus = matched ? sum_focus(&viewed, matched) : NULL;
    fill_view(view, &viewed, keys, matched);
    if (viewed.stacks != profile->stacks)
        stacks_free(viewed.stacks);
    return view;
}

GPtrArray *calls_inclusive_rows(const Profile *profile, const Keys *keys) {
    g_autoptr(CallView) view = call_view_new(profile, keys, CALLS_INCLUSIVE, NULL, NULL);
    return view ? g_ptr_array_ref(view->rows) : NULL;
}

void call_view_free(CallView *view) {
    if (!view)
        return;
    g_ptr_array_unref(view->rows);
    g_hash_table_unref(view->real_rows);
    g_hash_table_unref(view->outer_rows);
    g_free(view->focus);
    g_free(view->match);
    g_free(view->misses);
    g_free(view);
}

typedef struct {
    const Profile *profile;
    const Numbering *places, *pairs;
    GPtrArray *rows;
} Arcs;

static void add_arc(uint32_t group, const Origin *origin, const Amount *amounts, void *data) {
    const Arcs *arcs = data;
    const uint32_t *ends = numbering_key(arcs->pairs, group);
    add_row(arcs->rows, arcs->profile, origin, numbering_key(arcs->places, ends[0]), amounts);
    add_row(arcs->rows, arcs->profile, origin, numbering_key(arcs->places, ends[1]), NULL);
}

GPtrArray *calls_arcs(const Profile *profile) {
    static const Keys keys = KEYS(KEY_IMAGE, KEY_EACH_SYMBOL);
    const Stacks *stacks = profile->stacks;
    g_autoptr(Numbering) places = numbering_new(sizeof(Place));
    g_autoptr(Numbering) pairs = numbering_new(sizeof(uint32_t[2]));
    g_autofree uint32_t *numbers = number_places(stacks, &keys, places);
    g_autofree uint32_t *groups = g_new0(uint32_t, stacks->nodes->len);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const StackNode *node = stacks_node(stacks, i);
        const NamedFrame *caller = stacks_node(stacks, node->caller)->frame;
        if (caller)
            groups[i] = numbering_add(
                pairs, (uint32_t[]){numbers[caller->number], numbers[node->frame->number]});
    }
    Arcs arcs = {profile, places, pairs, g_ptr_array_new_with_free_func(g_free)};
    calls_sum(profile, groups, numbering_size(pairs), add_arc, &arcs);
    return arcs.rows;
}
