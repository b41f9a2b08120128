#include "daemon/naming/move_checks.h"

#include "daemon/slice/timed_offset.h"
#include "daemon/tracking/mapping_kinds.h"
#include "kernel-interface/kernel.h"

#define YOUNG_NS (5 * NS_PER_SECOND)
#define YOUNG_INTERVAL_NS (90 * NS_PER_MS)
#define INTERVAL_NS (900 * NS_PER_MS)
/* Further reads wait their turn, since urgent jobs fail when there are too many. */
#define URGENT_READS_MAX (WORKERS_URGENT_JOBS_MAX / 4)

typedef struct {
    MappedCode *stand_in;
    uint64_t listed_ns; /* when /proc last showed it */
} Library;

typedef struct {
    MoveChecks *checks;
    MappedCode *generated;
    GHashTable *libraries; /* by the library's mapped code */
    uint64_t asked_ns;
    bool reading;
    bool again; /* a slice has closed since the read under way began */
} Check;

struct MoveChecks {
    Workers *workers;
    Processes *processes;
    Scanner *scanner;
    GHashTable *by_process; /* Check, by the process's generated code */
    unsigned n_reading;
};

static void library_free(void *data) {
    mapped_code_unref(((Library *)data)->stand_in);
    g_free(data);
}

static void check_free(void *data) {
    Check *check = data;
    mapped_code_unref(check->generated);
    g_hash_table_unref(check->libraries);
    g_free(check);
}

MoveChecks *move_checks_new(Workers *workers, Processes *processes, Scanner *scanner) {
    MoveChecks *checks = g_new(MoveChecks, 1);
    *checks = (MoveChecks){workers, processes, scanner,
                           g_hash_table_new_full(NULL, NULL, NULL, check_free), 0};
    return checks;
}

void move_checks_free(MoveChecks *checks) {
    if (!checks)
        return;
    g_hash_table_unref(checks->by_process);
    g_free(checks);
}

/* A library that is mapped from an archive passes for movable code, but cannot displace itself. */
static bool is_the_only_movable(const MoveChecks *checks, const MappedCode *generated,
                                const MappedCode *code) {
    const Process *process = processes_find_by_code(checks->processes, generated);
    if (!code->moves.movable || !process)
        return false;
    const GArray *mappings = address_space_mappings(process->space);
    for (guint i = 0; i < mappings->len; i++) {
        const MappedCode *other = g_array_index(mappings, Mapping, i).code;
        if (other->moves.movable && other->path != code->path)
            return false;
    }
    return true;
}

MappedCode *move_checks_stand_in(MoveChecks *checks, OpenSlice *slice, MappedCode *generated,
                                 MappedCode *code, uint64_t *offset, uint64_t time_ns) {
    if (is_the_only_movable(checks, generated, code))
        return code;
    Check *check = g_hash_table_lookup(checks->by_process, generated);
    if (!check) {
        check = g_new(Check, 1);
        *check = (Check){checks, mapped_code_ref(generated),
                         .libraries = g_hash_table_new_full(NULL, NULL, NULL, library_free)};
        g_hash_table_insert(checks->by_process, generated, check);
    }
    Library *library = g_hash_table_lookup(check->libraries, code);
    if (!library) {
        library = g_new(Library, 1);
        *library = (Library){.stand_in = mapped_code_new(IMAGE_UNKNOWN, NULL)};
        library->stand_in->moves.stands_for = mapped_code_ref(code);
        g_hash_table_insert(check->libraries, code, library);
    }
    library->stand_in->use.sampled_ns = MAX(library->stand_in->use.sampled_ns, time_ns);
    open_slice_code_number(slice, code); /* so that the slice waits for its image */
    *offset = timed_offset_make(slice, *offset, time_ns, TIMED_FINELY);
    return library->stand_in;
}

void move_checks_note_unwound(const OpenSlice *slice, Frame *frame, uint64_t time_ns) {
    MappedCode *code = slice->code_list->pdata[frame->image];
    if (!code->moves.stands_for || code->moves.displaced)
        return;
    code->moves.present_ns = MAX(code->moves.present_ns, time_ns);
    /* It needs no time of its own any more, and without one other stacks can share it. */
    frame->offset = timed_offset_make(slice, frame->offset, 0, TIMED_FINELY);
}

static Process *process_of(const Check *check) {
    return processes_find_by_code(check->checks->processes, check->generated);
}

static int compare_address_to_record(const void *address, const void *record) {
    uint64_t at = *(const uint64_t *)address;
    return (at >= ((const TaskRecord *)record)->map.end) -
           (at < ((const TaskRecord *)record)->map.start);
}

static bool is_listed(const Snapshot *listing, uint64_t address) {
    return listing->mappings->len > 0 &&
           bsearch(&address, listing->mappings->data, listing->mappings->len, sizeof(TaskRecord),
                   compare_address_to_record);
}

static bool movable_code_is_in_place(const Process *process, const Snapshot *listing) {
    const GArray *mappings = address_space_mappings(process->space);
    for (guint i = 0; i < mappings->len; i++) {
        const Mapping *mapping = &g_array_index(mappings, Mapping, i);
        if (mapping->code->moves.movable &&
            !(is_listed(listing, mapping->start) && is_listed(listing, mapping->end - 1)))
            return false;
    }
    return true;
}

/* Returns a mapping in the library's range that no record accounts for, or NULL. */
static const TaskRecord *find_intruder(const Process *process, const Snapshot *listing,
                                       const MappedCode *code, bool *is_there) {
    for (guint i = 0; i < listing->mappings->len; i++) {
        const TaskRecord *listed = &g_array_index(listing->mappings, TaskRecord, i);
        if (listed->map.end <= code->mapping.start || listed->map.start >= code->mapping.end)
            continue;
        const Mapping *known =
            address_space_find(process->space, MAX(listed->map.start, code->mapping.start));
        /* On an overlay, some kernels give records and /proc different inodes. */
        if ((listed->map.inode == code->mapping.inode ||
             g_strcmp0(listed->text, code->path) == 0) &&
            listed->map.start - listed->map.offset == code->mapping.start - code->mapping.offset)
            *is_there = true;
        else if (!known || known->code == code || known->mapped_ns <= process->trusted_ns)
            return listed;
    }
    return NULL;
}

/* A library that has gone still had its samples if nothing has moved. The table tells that only
 * until it is made anew from /proc. */
static void judge(Check *check, Process *process, const Snapshot *listing, Library *library) {
    MappedCode *stand_in = library->stand_in;
    const MappedCode *code = stand_in->moves.stands_for;
    bool is_there = false;
    const TaskRecord *intruder = find_intruder(process, listing, code, &is_there);
    if (!intruder &&
        (is_there || (process->trusted_ns <= MAX(library->listed_ns, code->mapping.time_ns) &&
                      movable_code_is_in_place(process, listing)))) {
        library->listed_ns = listing->header.time_ns;
        stand_in->moves.present_ns = MAX(stand_in->moves.present_ns, library->listed_ns);
        return;
    }
    stand_in->moves.displaced = true;
    if (!intruder)
        return;
    stand_in->moves.present_ns = library->listed_ns;
    if (mapping_is_anonymous(intruder))
        mapped_code_become(stand_in, LABEL_ANONYMOUS);
    process->asked_ns = 0;
    scanner_ask(check->checks->scanner, process, listing->header.time_ns);
}

static void read_mappings(Check *check);

static void on_mappings(const JobResult *result, GBytes *bytes, void *data) {
    Check *check = data;
    Snapshot *listing = result->outcome == JOB_DONE && bytes ? snapshot_parse(bytes) : NULL;
    Process *process = process_of(check);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, check->libraries);
    for (void *library; process && listing && listing->mappings->len > 0 &&
                        g_hash_table_iter_next(&iterator, NULL, &library);)
        if (!((Library *)library)->stand_in->moves.displaced)
            judge(check, process, listing, library);
    snapshot_free(listing);

    check->reading = false;
    check->checks->n_reading--;
    check->generated->check.jobs--;
    if (check->again)
        read_mappings(check);
}

static void read_mappings(Check *check) {
    pid_t tid = process_live_thread(process_of(check));
    check->again = check->reading;
    if (check->reading || tid == 0)
        return;
    check->asked_ns = kernel_monotonic_ns();
    check->reading = true;
    check->generated->check.jobs++;
    workers_submit(
        check->checks->workers, &(Job){.type = JOB_SNAPSHOT, .pid = tid, .mappings_only = true},
        check->checks->n_reading++ < URGENT_READS_MAX ? URGENT : BACKGROUND, on_mappings, check);
}

/* While a slice is open, a process is read only if samples would lose their library should it
 * end now. This also forgets the stand-ins that no slice holds, unless the process table may
 * still show their library by mistake. */
static bool is_due(Check *check, bool closing, uint64_t now_ns) {
    const Process *process = process_of(check);
    bool due = false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, check->libraries);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const Library *library = value;
        const MappedCode *stand_in = library->stand_in, *code = stand_in->moves.stands_for;
        bool young = code->mapping.time_ns + YOUNG_NS > now_ns;
        if (stand_in->references == 1 && (!process || code->references == 1))
            g_hash_table_iter_remove(&iterator);
        else if (stand_in->moves.displaced || stand_in->use.sampled_ns <= library->listed_ns)
            continue;
        else
            due |=
                closing || ((young || stand_in->use.sampled_ns > stand_in->moves.present_ns) &&
                            now_ns - check->asked_ns >= (young ? YOUNG_INTERVAL_NS : INTERVAL_NS));
    }
    return due;
}

void move_checks_poll(MoveChecks *checks, OpenSlice *closing) {
    uint64_t now_ns = kernel_monotonic_ns();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, checks->by_process);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        Check *check = value;
        if (is_due(check, closing != NULL, now_ns) && (closing || !check->reading))
            read_mappings(check);
        if (closing && check->reading)
            open_slice_code_number(closing, check->generated);
        if (!check->reading && g_hash_table_size(check->libraries) == 0)
            g_hash_table_iter_remove(&iterator);
    }
}
