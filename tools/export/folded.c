/* One line for each stack, "program;outer;...;leaf SAMPLES", in the order of the names. Frames
 * that read the same are merged in a tree of words, which is then walked with one line in memory.
 */
#include <inttypes.h>

#include "lib/base/hash.h"
#include "lib/base/numbering.h"
#include "lib/base/text.h"
#include "tools/cli/cli.h"
#include "tools/export/export.h"

typedef struct {
    const Stacks *stacks;
    GHashTable *texts;
    Numbering *words; /* const char *, from `texts` */
    StackTree *tree;  /* a frame's offset is its word */
    GArray *samples;  /* uint64_t, for each frame of `tree` */
    bool in_ns;       /* those are the times of waits, whose samples are rounded */
} Folding;

/* Takes `name`. The format has no escapes, and its readers expect a colon for a semicolon. */
static uint32_t word_of(Folding *folding, char *name) {
    g_autofree char *text = g_strdelimit(text_printable(*name ? name : UNKNOWN_NAME), ";", ':');
    g_free(name);
    const char *word = text_set_intern(folding->texts, text);
    return numbering_add(folding->words, &word);
}

/* What a node of the profile became under the program that last used it. */
typedef struct {
    uint32_t program, frame;
} Folded;

static void fold(Folding *folding, uint32_t event) {
    const Stacks *stacks = folding->stacks;
    g_autofree uint32_t *words = g_new(uint32_t, stacks->frames->len);
    for (guint i = 0; i < stacks->frames->len; i++)
        words[i] = word_of(folding, place_name(&((NamedFrame *)stacks->frames->pdata[i])->place));
    g_autoptr(GPtrArray) counts = stacks_counts_by_origin(stacks);
    const Origin *origin = NULL;
    g_autofree Folded *done = g_new0(Folded, stacks->nodes->len);
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < counts->len; i++) {
        const StackCount *count = counts->pdata[i];
        if (count->event != event)
            continue;
        if (!origin || count->origin != origin) {
            origin = count->origin;
            uint32_t word = word_of(folding, g_strdup(path_base(origin->app ?: "")));
            done[0].program = done[0].frame = stack_tree_add(folding->tree, &(Frame){word, 0, 0});
        }
        uint32_t node = count->node;
        for (; done[node].program != done[0].program; node = stacks_node(stacks, node)->caller)
            g_array_append_val(path, node);
        Folded at = done[node];
        for (; path->len; g_array_set_size(path, path->len - 1)) {
            node = g_array_index(path, uint32_t, path->len - 1);
            uint32_t word = words[stacks_node(stacks, node)->frame->number];
            at.frame = stack_tree_add(folding->tree, &(Frame){word, 0, at.frame});
            done[node] = at;
        }
        g_array_set_size(folding->samples, stack_tree_size(folding->tree) + 1);
        g_array_index(folding->samples, uint64_t, at.frame) +=
            folding->in_ns ? count->amount.count : count->amount.samples;
    }
}

static const char *word_at(const Folding *folding, uint32_t frame) {
    uint32_t word = stack_tree_frame(folding->tree, frame)->offset;
    return *(const char *const *)numbering_key(folding->words, word);
}

static int compare_words(const void *a, const void *b, void *folding) {
    return strcmp(word_at(folding, *(const uint32_t *)a), word_at(folding, *(const uint32_t *)b));
}

typedef struct {
    uint32_t first_callee, next_sibling;
    size_t line_length;
} Links;

/* Links each frame's callees in the order of their words. */
static Links *link_frames(const Folding *folding) {
    uint32_t n_frames = stack_tree_size(folding->tree);
    Links *links = g_new0(Links, (size_t)n_frames + 1);
    g_autofree uint32_t *order = g_new(uint32_t, n_frames);
    for (uint32_t i = 0; i < n_frames; i++)
        order[i] = i + 1;
    g_qsort_with_data(order, (gint)n_frames, sizeof *order, compare_words, (void *)folding);
    for (uint32_t i = n_frames; i-- > 0;) {
        Links *caller = &links[stack_tree_frame(folding->tree, order[i])->caller];
        links[order[i]].next_sibling = caller->first_callee;
        caller->first_callee = order[i];
    }
    return links;
}

static void write_lines(const Folding *folding, FILE *out) {
    g_autofree Links *links = link_frames(folding);
    g_autoptr(GString) line = g_string_new(NULL);
    for (uint32_t frame = links[0].first_callee; frame && !ferror(out);) {
        uint32_t caller = stack_tree_frame(folding->tree, frame)->caller;
        g_string_truncate(line, links[caller].line_length);
        g_string_append(line, caller ? ";" : "");
        g_string_append(line, word_at(folding, frame));
        links[frame].line_length = line->len;
        uint64_t samples = g_array_index(folding->samples, uint64_t, frame);
        if (samples)
            fprintf(out, "%s %" PRIu64 "\n", line->str, samples);
        uint32_t next = links[frame].first_callee;
        for (; !next && frame; frame = stack_tree_frame(folding->tree, frame)->caller)
            next = links[frame].next_sibling;
        frame = next;
    }
}

/* Samples of different events cannot be added up. */
static uint32_t choose_event(const Profile *profile) {
    uint32_t event = 0;
    while (event < profile->events->len && !profile_event(profile, event)->selected.samples)
        event++;
    if (event < profile->events->len &&
        profile_event(profile, event)->selected.samples != profile->selected)
        cli_notice("folded stacks have room for one event, and these are of %s; --event picks "
                   "another",
                   profile_event(profile, event)->name);
    return event;
}

bool folded_write(G_GNUC_UNUSED const Query *query, const Profile *profile, FILE *out,
                  G_GNUC_UNUSED GError **error) {
    g_autoptr(GHashTable) texts = text_set_new();
    g_autoptr(Numbering) words = numbering_new(sizeof(const char *));
    g_autoptr(StackTree) tree = stack_tree_new();
    g_autoptr(GArray) samples = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    Folding folding = {
        profile->stacks, texts, words, tree, samples, profile->coverage.flags & SLICE_WAITS};
    fold(&folding, choose_event(profile));
    write_lines(&folding, out);
    return true;
}
