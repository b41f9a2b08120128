#include "lib/retention/pruning.h"

struct Pruning {
    Manifest *manifest;
    uint32_t rare_image;
    uint64_t least;
    uint32_t n_originals, *numbers;
    /* Numbered depth first, so that relatives are neighbours; but for what gathering adds. */
    StackTree *frames;
};

Frame rare_frame(Manifest *manifest, uint32_t *image, uint32_t caller) {
    if (*image == NO_IMAGE)
        *image = manifest_add_label(manifest, RARE_CALLS);
    return (Frame){0, *image, caller};
}

/* A rank is a number's exponent, and the three bits after its first. */
void ranking_add(Ranking *ranking, uint64_t samples) {
    unsigned shift = g_bit_storage(samples | 8) - 4;
    ranking->n_frames[(uint64_t)shift * 8 + (samples >> shift)]++;
}

uint64_t ranking_least(const Ranking *ranking, uint32_t most) {
    unsigned rank = 61 * 8 + 7;
    for (uint64_t kept = 0; rank > 1 && kept + ranking->n_frames[rank - 1] <= most; rank--)
        kept += ranking->n_frames[rank - 1];
    return rank < 16 ? rank : (uint64_t)(8 + rank % 8) << (rank / 8 - 1);
}

static uint32_t add_rare(Pruning *pruning, uint32_t caller) {
    Frame frame = rare_frame(pruning->manifest, &pruning->rare_image, caller);
    return stack_tree_add(pruning->frames, &frame);
}

static void keep_frames(Pruning *pruning, const StackTree *tree, const uint64_t *samples) {
    const Frame *frames = stack_tree_frame(tree, 0);
    size_t n = pruning->n_originals;
    g_autofree uint32_t *first_callee = g_new0(uint32_t, n + 1);
    g_autofree uint32_t *next = g_new0(uint32_t, n + 1);
    for (uint32_t i = (uint32_t)n; i > 0; i--)
        if (samples[i] > 0 &&
            (frames[i].caller == 0 || samples[frames[i].caller] >= pruning->least)) {
            next[i] = first_callee[frames[i].caller];
            first_callee[frames[i].caller] = i;
        }
    uint32_t *numbers = pruning->numbers;
    for (uint32_t i = first_callee[0]; i;) {
        Frame frame = {frames[i].offset, frames[i].image, numbers[frames[i].caller]};
        if (frame_is_function(&frame))
            frame = stack_tree_adopt(pruning->frames, tree, &frame);
        numbers[i] = samples[i] >= pruning->least ? stack_tree_add(pruning->frames, &frame)
                                                  : add_rare(pruning, frame.caller);
        uint32_t callee = first_callee[i];
        while (!callee && i && !next[i])
            i = frames[i].caller;
        i = callee ?: next[i];
    }
    for (uint32_t i = 1; i <= n; i++)
        numbers[i] = numbers[i] ?: numbers[frames[i].caller];
}

Pruning *pruning_new(Manifest *manifest, const StackTree *tree, const uint64_t *samples,
                     uint32_t most) {
    uint32_t n = stack_tree_size(tree);
    Ranking ranking = {0};
    for (uint32_t i = 1; i <= n; i++)
        ranking_add(&ranking, samples[i]);
    Pruning *pruning = g_new(Pruning, 1);
    *pruning = (Pruning){
        .manifest = manifest,
        .rare_image = NO_IMAGE,
        .least = ranking_least(&ranking, most),
        .n_originals = n,
        .numbers = g_new0(uint32_t, (size_t)n + 1),
        .frames = stack_tree_new(),
    };
    keep_frames(pruning, tree, samples);
    return pruning;
}

void pruning_free(Pruning *pruning) {
    if (!pruning)
        return;
    g_free(pruning->numbers);
    stack_tree_free(pruning->frames);
    g_free(pruning);
}

uint32_t pruning_count_originals(const Pruning *pruning) {
    return pruning->n_originals;
}

const StackTree *pruning_frames(const Pruning *pruning) {
    return pruning->frames;
}

void pruning_renumber(const Pruning *pruning, CountGroup *group) {
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++)
        count->caller = pruning->numbers[count->caller];
}

/* Depth first, an earlier frame is under each of a later one's callers that does not follow it. */
static uint32_t common_caller(const Pruning *pruning, uint32_t earlier, uint32_t later) {
    while (later > earlier)
        later = stack_tree_frame(pruning->frames, later)->caller;
    return later;
}

/* Rare counts of one function that wait to be merged, as a stack. Each shares more callers with the
 * one below it than that does with the next. */
#define WAITING_MAX 64
typedef struct {
    struct {
        Count count;
        bool is_merged;
    } items[WAITING_MAX];
    size_t n;
    Count *out;
} Waiting;

static void let_go(Pruning *pruning, Waiting *waiting) {
    *waiting->out = waiting->items[--waiting->n].count;
    if (waiting->items[waiting->n].is_merged)
        waiting->out->caller = add_rare(pruning, waiting->out->caller);
    waiting->out++;
}

static uint32_t shared_at_top(const Pruning *pruning, const Waiting *waiting) {
    return common_caller(pruning, waiting->items[waiting->n - 2].count.caller,
                         waiting->items[waiting->n - 1].count.caller);
}

static void merge_top(Pruning *pruning, Waiting *waiting) {
    uint32_t caller = shared_at_top(pruning, waiting);
    const Count *top = &waiting->items[--waiting->n].count;
    Count *sum = &waiting->items[waiting->n - 1].count;
    *sum = (Count){sum->offset, sum->samples + top->samples, caller, 0, sum->excess + top->excess};
    waiting->items[waiting->n - 1].is_merged = true;
    if (sum->samples >= pruning->least)
        let_go(pruning, waiting);
}

static void wait_in_turn(Pruning *pruning, Waiting *waiting, Count count) {
    while (waiting->n == WAITING_MAX ||
           (waiting->n >= 2 &&
            shared_at_top(pruning, waiting) >=
                common_caller(pruning, waiting->items[waiting->n - 1].count.caller, count.caller)))
        merge_top(pruning, waiting);
    waiting->items[waiting->n].count = count;
    waiting->items[waiting->n++].is_merged = false;
}

void pruning_gather(Pruning *pruning, CountGroup *group) {
    Waiting waiting;
    waiting.n = 0;
    waiting.out = group->counts;
    for (size_t i = 0; i < group->n_counts; i++) {
        Count count = group->counts[i];
        if (count.samples >= pruning->least || count.caller == 0)
            *waiting.out++ = count;
        else
            wait_in_turn(pruning, &waiting, count);
        if (i + 1 < group->n_counts && group->counts[i + 1].offset == count.offset)
            continue;
        while (waiting.n >= 2)
            merge_top(pruning, &waiting);
        if (waiting.n > 0)
            let_go(pruning, &waiting);
    }
    group->n_counts = (size_t)(waiting.out - group->counts);
}
