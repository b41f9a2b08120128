/* The layouts follow from the attributes in privileged_perf.c. */
#include "kernel-interface/records/records.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "kernel-interface/records/registers.h"

typedef struct {
    pid_t pid, tid;
} Ids;

typedef struct {
    Ids ids;
    uint64_t time_ns;
} Trailer;

static SampleMode mode_of(const struct perf_event_header *header) {
    switch (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) {
    case PERF_RECORD_MISC_USER:
        return MODE_USER;
    case PERF_RECORD_MISC_KERNEL:
        return MODE_KERNEL;
    default:
        return MODE_GUEST;
    }
}

typedef struct {
    const uint64_t *at;
    size_t left;
} Words;

/* NULL, and nothing is left, if there are not that many. */
static const uint64_t *words_take(Words *words, uint64_t n) {
    const uint64_t *taken = n <= words->left ? words->at : NULL;
    *words = taken ? (Words){words->at + n, words->left - n} : (Words){words->at, 0};
    return taken;
}

static uint64_t words_next(Words *words) {
    const uint64_t *word = words_take(words, 1);
    return word ? *word : 0;
}

/* Markers in the chain say whose the addresses after them are. The user's come last, and are
 * whatever lay on the stack, so none of them is a marker. */
static void decode_chain(const uint64_t *chain, size_t n, SampleStack *stack) {
    size_t ignored = 0, *length = &ignored;
    for (size_t i = 0; i < n; i++) {
        if (chain[i] < PERF_CONTEXT_MAX || stack->user) {
            ++*length;
        } else if (chain[i] == PERF_CONTEXT_KERNEL) {
            stack->kernel = chain + i + 1;
            *(length = &stack->n_kernel) = 0;
        } else if (chain[i] == PERF_CONTEXT_USER) {
            stack->user = chain + i + 1;
            *(length = &stack->n_user) = 0;
        } else {
            length = &ignored;
        }
    }
}

static void decode_stack(Words *words, Sample *sample) {
    SampleStack *stack = &sample->stack;
    *stack = (SampleStack){0};
    uint64_t n = words_next(words);
    const uint64_t *chain = words_take(words, n);
    decode_chain(chain, chain ? n : 0, stack);

    uint64_t abi = words_next(words);
    stack->has_user_side = abi != PERF_SAMPLE_REGS_ABI_NONE;
    const uint64_t *registers = words_take(words, stack->has_user_side ? SAMPLED_REGISTERS : 0);
    stack->registers = abi == PERF_SAMPLE_REGS_ABI_64 ? registers : NULL;
    uint64_t room = words_next(words);
    stack->bytes = (const void *)words_take(words, room / sizeof(uint64_t));
    uint64_t filled = room > 0 ? words_next(words) : 0;
    stack->n_bytes = stack->bytes && filled <= room / 8 * 8 ? filled : 0;
}

SampleRecordType sample_decode(const struct perf_event_header *header, Sample *sample) {
    const uint64_t *words = (const void *)(header + 1);
    size_t n_words = (header->size - sizeof *header) / sizeof *words;

    if (header->type == PERF_RECORD_SAMPLE && n_words >= 4) {
        Ids ids;
        memcpy(&ids, &words[2], sizeof ids);
        sample->event_id = words[0];
        sample->address = words[1];
        sample->pid = ids.pid;
        sample->tid = ids.tid;
        sample->time_ns = words[3];
        sample->mode = mode_of(header);
        Words rest = {words + 4, n_words - 4};
        if (sample->has_period)
            sample->period = words_next(&rest);
        if (sample->stacks != STACKS_NONE)
            decode_stack(&rest, sample);
        sample->cgroup = words_next(&rest);
        return SAMPLE_RECORD_SAMPLE;
    }
    if (header->type == PERF_RECORD_LOST_SAMPLES && n_words >= 1) {
        sample->address = words[0];
        return SAMPLE_RECORD_DROPPED;
    }
    if (n_words < 2)
        return SAMPLE_RECORD_OTHER;
    if (header->type == PERF_RECORD_LOST) {
        sample->address = words[1];
        return SAMPLE_RECORD_LOST;
    }
    sample->time_ns = words[0];
    sample->event_id = words[1];
    return header->type == PERF_RECORD_THROTTLE     ? SAMPLE_RECORD_THROTTLE
           : header->type == PERF_RECORD_UNTHROTTLE ? SAMPLE_RECORD_UNTHROTTLE
                                                    : SAMPLE_RECORD_OTHER;
}

typedef struct {
    const char *bytes;
    size_t size;
} Body;

/* Copies the fixed fields out; if `text` is not NULL, a string must follow them. */
static bool body_take(Body body, void *fields, size_t size, const char **text) {
    if (body.size < size || (text && !memchr(body.bytes + size, '\0', body.size - size)))
        return false;
    memcpy(fields, body.bytes, size);
    if (text)
        *text = body.bytes + size;
    return true;
}

static void set_task(TaskRecord *record, TaskRecordType type, Ids ids) {
    record->type = type;
    record->pid = ids.pid;
    record->tid = ids.tid;
}

/* Another perf user can cause the build-ID flag to be set on our records, so it is ignored. */
static bool decode_map(Body body, TaskRecord *record) {
    struct {
        Ids ids;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
    } map;
    if (!body_take(body, &map, sizeof map, &record->text))
        return false;
    set_task(record, TASK_MAP, map.ids);
    record->map.start = map.start;
    record->map.end = map.start + map.size;
    record->map.offset = map.offset;
    record->map.device = makedev(map.major, map.minor);
    record->map.inode = map.inode;
    record->map.shared = map.flags & MAP_SHARED;
    return record->map.end > record->map.start;
}

static bool decode_life(Body body, TaskRecordType type, TaskRecord *record) {
    struct {
        pid_t pid, parent_pid, tid, parent_tid;
    } life;
    if (!body_take(body, &life, sizeof life, NULL))
        return false;
    set_task(record, type, (Ids){life.pid, life.tid});
    record->parent.pid = life.parent_pid;
    record->parent.tid = life.parent_tid;
    return true;
}

static bool decode_name(Body body, bool exec, TaskRecord *record) {
    Ids ids;
    if (!body_take(body, &ids, sizeof ids, &record->text))
        return false;
    set_task(record, exec ? TASK_EXEC : TASK_RENAME, ids);
    return true;
}

static bool decode_namespaces(Body body, TaskRecord *record) {
    struct {
        Ids ids;
        uint64_t n;
        struct perf_ns_link_info links[MNT_NS_INDEX + 1];
    } namespaces;
    if (!body_take(body, &namespaces, sizeof namespaces, NULL))
        return false;
    set_task(record, TASK_NAMESPACE, namespaces.ids);
    record->mount_namespace = namespaces.links[MNT_NS_INDEX].ino;
    return true;
}

static bool decode_lost(Body body, TaskRecord *record) {
    uint64_t id_and_count[2];
    if (!body_take(body, id_and_count, sizeof id_and_count, NULL))
        return false;
    record->type = TASK_LOST;
    record->lost = id_and_count[1];
    return true;
}

bool task_record_decode(const struct perf_event_header *header, TaskRecord *record) {
    Trailer trailer;
    if (header->size < sizeof *header + sizeof trailer)
        return false;
    Body body = {(const char *)(header + 1), header->size - sizeof *header - sizeof trailer};
    memcpy(&trailer, body.bytes + body.size, sizeof trailer);
    *record = (TaskRecord){.time_ns = trailer.time_ns};

    switch (header->type) {
    case PERF_RECORD_MMAP2:
        return decode_map(body, record);
    case PERF_RECORD_FORK:
        return decode_life(body, TASK_FORK, record);
    case PERF_RECORD_EXIT:
        return decode_life(body, TASK_EXIT, record);
    case PERF_RECORD_COMM:
        return decode_name(body, header->misc & PERF_RECORD_MISC_COMM_EXEC, record);
    case PERF_RECORD_NAMESPACES:
        return decode_namespaces(body, record);
    case PERF_RECORD_CGROUP:
        record->type = TASK_CGROUP;
        return body_take(body, &record->cgroup, sizeof record->cgroup, &record->text);
    case PERF_RECORD_LOST:
        return decode_lost(body, record);
    default:
        return false;
    }
}
