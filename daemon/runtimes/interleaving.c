#include "daemon/runtimes/interleaving.h"

/* A mark follows each of the evaluator's frames, and any other that holds an anchor. Its offset is
 * the number of runs whose anchors that frame holds. */
#define FRAME_MARK (FRAME_FUNCTION - 1)
/* Follows a frame of generated code, which may run frames too, or may hide the evaluator's. */
#define FRAME_JIT_MARK (FRAME_FUNCTION - 2)
/* A call of the evaluator that has no frame yet, or no longer, is this close to the sample. */
#define ENTERING_DEPTH_MAX 2
/* What alloca() gives is this close to the stack pointer. */
#define ALLOCATED_DISTANCE_MAX 256

/* Lies in the unwind's notes. */
typedef struct {
    uint64_t next_anchor; /* 0 if there is none */
    uint32_t next_item;   /* after the entry with that anchor */
    uint32_t n_natives, n_marks, first_mark_depth;
    bool is_counted;    /* the runs have no anchors */
    bool lost_track;    /* a frame's place on the stack was not known */
    bool is_elsewhere;  /* a frame since the last mark was outside the interpreter */
    bool was_elsewhere; /* one between the last two marks was */
    bool has_jit_mark;
    bool may_be_in_jit; /* a frame before the first mark is in no file, or may be missing */
    bool is_at_end;     /* the last frame holds the walk's `stack_end` */
} __attribute__((may_alias)) Progress;

G_STATIC_ASSERT(sizeof(Progress) <= sizeof((Unwind *)NULL)->notes);

typedef struct {
    WalkHeader header;
    WalkItem items[WALK_ITEMS_MAX];
} Walk;

typedef struct {
    uint64_t anchor;
    uint32_t start, end; /* of its items, with the entry */
} Run;

static Progress *progress_of(Unwind *unwind) {
    return (Progress *)unwind->notes;
}

static const WalkHeader *header_of(const Unwind *unwind) {
    return (const WalkHeader *)unwind->captured;
}

static const WalkItem *items_of(const Unwind *unwind) {
    return (const WalkItem *)(header_of(unwind) + 1);
}

static void find_next_anchor(Unwind *unwind) {
    Progress *progress = progress_of(unwind);
    const WalkItem *items = items_of(unwind);
    progress->next_anchor = 0;
    while (progress->next_item < header_of(unwind)->n_items) {
        const WalkItem *item = &items[progress->next_item++];
        if (item->type == WALK_ITEM_ENTRY) {
            progress->next_anchor = item->value;
            progress->is_counted |= item->value == 0;
            return;
        }
    }
}

static int compare_runs(const void *a, const void *b) {
    const Run *one = a, *other = b;
    return one->anchor != other->anchor ? (one->anchor > other->anchor ? 1 : -1)
                                        : (int)one->start - (int)other->start;
}

/* A thread's runs in several sub-interpreters come in no order. Frames after the last entry stay
 * last. */
static void sort_runs(Unwind *unwind) {
    static Walk sorted;
    static Run runs[WALK_ITEMS_MAX];
    const WalkItem *items = items_of(unwind);
    uint32_t n_items = header_of(unwind)->n_items, n_runs = 0, start = 0;
    bool is_sorted = true;
    for (uint32_t i = 0; i < n_items; i++) {
        if (items[i].type != WALK_ITEM_ENTRY)
            continue;
        if (items[i].value == 0)
            return;
        is_sorted &= n_runs == 0 || runs[n_runs - 1].anchor <= items[i].value;
        runs[n_runs++] = (Run){items[i].value, start, i + 1};
        start = i + 1;
    }
    if (is_sorted)
        return;
    qsort(runs, n_runs, sizeof *runs, compare_runs);
    memcpy(&sorted, unwind->captured, unwind->n_captured);
    for (uint32_t i = 0, n = 0; i < n_runs; n += runs[i].end - runs[i].start, i++)
        memcpy(sorted.items + n, items + runs[i].start,
               (runs[i].end - runs[i].start) * sizeof *items);
    unwind->captured = (const uint8_t *)&sorted;
}

const WalkHeader *interleaving_begin(Unwind *unwind, const Sample *sample) {
    const WalkHeader *header = (const WalkHeader *)sample->stack.runtime;
    size_t size = sample->stack.runtime_size;
    if (size < sizeof *header || header->n_items > WALK_ITEMS_MAX ||
        size != sizeof *header + header->n_items * sizeof(WalkItem))
        return NULL;
    unwind->captured = sample->stack.runtime;
    unwind->n_captured = size;
    sort_runs(unwind);
    *progress_of(unwind) = (Progress){0};
    find_next_anchor(unwind);
    return header_of(unwind);
}

void interleaving_pass(Unwind *unwind, const NativeFrame *native, FramePlace place) {
    Progress *progress = progress_of(unwind);
    const FrameStep *step = &unwind->step;
    uint32_t n_runs = 0;
    /* After a gap, the bytes that were stepped over may belong to frames that are missing. */
    if (native->result == STEP_ON && native->sp && !step->on_chain && !step->sp_unknown)
        progress->lost_track |=
            unwind_ends_in_gap(unwind) && progress->next_anchor < step->registers[CFI_SP];
    else
        progress->lost_track |= native->result != STEP_ROOT;
    /* An anchor that the stack has passed by is on another stack, and ends all placing. */
    while (!progress->lost_track && progress->next_anchor >= native->sp && progress->next_anchor &&
           progress->next_anchor < step->registers[CFI_SP]) {
        n_runs++;
        find_next_anchor(unwind);
    }
    progress->n_natives++;
    progress->is_at_end =
        native->sp && header_of(unwind)->stack_end - native->sp < ALLOCATED_DISTANCE_MAX;
    progress->is_elsewhere |= place == FRAME_ELSEWHERE;
    if (progress->is_counted && !mapped_code_is_file(native->code) &&
        native->code->kind != IMAGE_VDSO)
        progress->has_jit_mark |= unwind_add_frame(unwind, (Frame){0, FRAME_JIT_MARK, 0});
    progress->may_be_in_jit |=
        progress->n_marks == 0 && place != FRAME_IN_EVALUATOR &&
        (progress->has_jit_mark || native->result != STEP_ON || unwind->after_gap);
    if ((n_runs == 0 && place != FRAME_IN_EVALUATOR) ||
        !unwind_add_frame(unwind, (Frame){n_runs, FRAME_MARK, 0}))
        return;
    if (progress->n_marks++ == 0)
        progress->first_mark_depth = progress->n_natives;
    progress->was_elsewhere = progress->is_elsewhere;
    progress->is_elsewhere = false;
}

/* Rebuilds the unwind's frames from a copy that has the marks. */
typedef struct {
    Unwind *unwind;
    DefinedFunctions *functions;
    Language language;
    uint32_t next_item;
    bool is_first_stale; /* the position of the innermost frame */
} Merge;

static bool has_runs_left(const Merge *merge) {
    return merge->functions && merge->next_item < header_of(merge->unwind)->n_items;
}

static void add_run(Merge *merge) {
    Unwind *unwind = merge->unwind;
    while (has_runs_left(merge)) {
        const WalkItem *item = &items_of(unwind)[merge->next_item++];
        if (item->type == WALK_ITEM_ENTRY)
            return;
        uint32_t line;
        SliceFunction *function = defined_functions_find(merge->functions, header_of(unwind)->user,
                                                         item->value, item->position, &line);
        if (merge->is_first_stale && merge->next_item == 1)
            line = 0;
        if (!function)
            function = slice_function_unnamed(merge->language);
        unwind_add_frame(unwind, open_slice_function_frame(unwind->slice, function, line, false));
    }
}

static uint32_t count_runs(const Unwind *unwind) {
    uint32_t n_runs = 0;
    for (uint32_t i = 0; i < header_of(unwind)->n_items; i++)
        n_runs += items_of(unwind)[i].type == WALK_ITEM_ENTRY;
    return n_runs;
}

/* Gives the marks their runs by counting, if that can be trusted. The innermost call of the
 * evaluator may be entering or leaving. One more call than runs also results from a coroutine
 * library that began a new chain of frames, but then its code lies between the outermost two.
 *
 * The innermost frame may also have been pushed for a call that is yet to be made. Returns how many
 * items to leave out for that. */
static uint32_t pair_by_count(Unwind *unwind, StepResult result, const Interpreter *interpreter) {
    const Progress *progress = progress_of(unwind);
    uint32_t n_runs = count_runs(unwind);
    bool is_entering = progress->n_marks == n_runs + 1 && !progress->was_elsewhere &&
                       progress->first_mark_depth <= ENTERING_DEPTH_MAX;
    bool is_pushed = !interpreter->has_frames_outside_evaluator &&
                     progress->n_marks + 1 == n_runs && header_of(unwind)->n_items > 1 &&
                     items_of(unwind)[1].type == WALK_ITEM_ENTRY;
    bool is_paired = result == STEP_ROOT && header_of(unwind)->is_whole && !unwind->after_gap &&
                     (progress->n_marks == n_runs || is_entering || is_pushed);
    for (guint i = unwind->n_frames; i-- > 0;) {
        if (unwind->frames[i].image != FRAME_MARK)
            continue;
        unwind->frames[i].offset = is_paired && n_runs > 0;
        n_runs -= unwind->frames[i].offset;
    }
    return is_paired && is_pushed ? 2 : 0;
}

StepResult interleaving_finish(Unwind *unwind, StepResult result, DefinedFunctions *functions,
                               const Interpreter *interpreter) {
    static Frame marked[STACK_FRAMES_MAX];
    const Progress *progress = progress_of(unwind);
    bool is_whole = header_of(unwind)->is_whole;
    if (result == STEP_CUT && progress->is_at_end)
        result = STEP_ROOT;
    uint32_t first_item = progress->is_counted ? pair_by_count(unwind, result, interpreter) : 0;
    guint n_marked = MIN(unwind->n_frames, STACK_FRAMES_MAX), after_gap = unwind->after_gap;
    memcpy(marked, unwind->frames, n_marked * sizeof *marked);
    guint n_placing = 0; /* up to the last mark that has a run */
    for (guint n = 0; n < n_marked; n++)
        if (marked[n].image == FRAME_MARK && marked[n].offset > 0)
            n_placing = n + 1;
    /* A whole native stack that holds no anchor, or no evaluator, shows the rest to be no part of
     * it. */
    bool may_have_rest = result != STEP_ROOT || progress->lost_track || progress->has_jit_mark ||
                         ((progress->is_counted || !is_whole) && progress->n_marks > 0);

    Merge merge = {unwind, functions, interpreter->language, first_item,
                   interpreter->has_jit && (progress->may_be_in_jit || progress->n_marks == 0)};
    unwind->n_frames = unwind->after_gap = 0;
    guint i = 0;
    for (; i < n_marked; i++) {
        if (marked[i].image != FRAME_MARK && marked[i].image != FRAME_JIT_MARK) {
            if (unwind_add_frame(unwind, marked[i]) && i + 1 == after_gap)
                unwind->after_gap = unwind->n_frames;
        } else if (i >= n_placing && may_have_rest && has_runs_left(&merge)) {
            break;
        } else {
            for (uint64_t n = 0; n < marked[i].offset; n++)
                add_run(&merge);
        }
    }
    if (!may_have_rest || !has_runs_left(&merge))
        return result;
    if (!unwind_ends_in_gap(unwind))
        unwind_add_gap(unwind);
    while (has_runs_left(&merge))
        add_run(&merge);
    /* Such as the callers of a fiber, whose native frames are on another stack. */
    if (result == STEP_ROOT && is_whole && i == n_marked)
        return STEP_ROOT;
    return result == STEP_FAILED ? STEP_FAILED : STEP_CUT;
}
