#include "tests/simulation/kernel/rings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "tests/simulation/kernel/folder.h"
#include "tests/simulation/kernel/line.h"

typedef struct {
    struct perf_event_header header;
    uint64_t words[UINT16_MAX / 8 - 1];
} JournalRecord;

static struct perf_event_mmap_page *rings[MACHINE_EVENTS_MAX];
static uint32_t filling_id;

Event *event_next_live(uint32_t id) {
    while (id != 0 &&
           (!machine->events[id].enabled ||
            !machine_leader(machine, &machine->events[id])->enabled || machine->events[id].dead))
        id = machine->events[id].next;
    return id != 0 ? &machine->events[id] : NULL;
}

static uint32_t id_of(const Event *event) {
    return (uint32_t)(event - machine->events);
}

static size_t mapped_bytes(uint32_t id) {
    return (size_t)getpagesize() + machine->events[id].ring_bytes;
}

static struct perf_event_mmap_page *ring_of(uint32_t id) {
    if (rings[id])
        return rings[id];
    g_autofree char *path = folder_path("/rings/%u", id);
    auto_fd int fd = open(path, O_RDWR | O_CLOEXEC);
    rings[id] = mmap(NULL, mapped_bytes(id), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (rings[id] == MAP_FAILED)
        die("cannot map %s", path);
    return rings[id];
}

static void begin(JournalRecord *record, uint32_t type, uint16_t misc) {
    record->header = (struct perf_event_header){type, misc, sizeof record->header};
}

/* Pads to a whole word. */
static void add_bytes(JournalRecord *record, const void *bytes, size_t size) {
    size_t padded = (size + 7) / 8 * 8;
    if (record->header.size + padded > sizeof *record)
        die("the record is too long");
    memset((char *)record + record->header.size + padded - 8, 0, 8);
    memcpy((char *)record + record->header.size, bytes, size);
    record->header.size += padded;
}

static void add_if(JournalRecord *record, const Event *event, uint64_t sample_type, uint64_t word) {
    if (event->attr.sample_type & sample_type)
        add_bytes(record, &word, sizeof word);
}

static uint64_t ids_of(const Running *running) {
    uint64_t word;
    memcpy(&word, (pid_t[]){running->pid, running->tid}, sizeof word);
    return word;
}

static void add_trailer(JournalRecord *record, const Event *event, const Running *running) {
    if (!event->attr.sample_id_all)
        return;
    add_if(record, event, PERF_SAMPLE_TID, ids_of(running));
    add_if(record, event, PERF_SAMPLE_TIME, machine->monotonic_ns);
    add_if(record, event, PERF_SAMPLE_ID, id_of(event));
    add_if(record, event, PERF_SAMPLE_CPU, event->cpu);
    add_if(record, event, PERF_SAMPLE_IDENTIFIER, id_of(event));
}

static void copy_in(uint32_t id, const JournalRecord *record) {
    struct perf_event_mmap_page *control = ring_of(id);
    uint8_t *data = (uint8_t *)control + getpagesize();
    uint64_t size = machine->events[id].ring_bytes, at = control->data_head % size;
    size_t first = MIN(record->header.size, size - at);
    memcpy(data + at, record, first);
    memcpy(data, (const uint8_t *)record + first, record->header.size - first);
    control->data_head += record->header.size;
}

static bool output(Event *event, const Running *running, const JournalRecord *record) {
    if (event->output == 0)
        return false;
    Event *owner = &machine->events[event->output];
    const struct perf_event_mmap_page *control = ring_of(event->output);
    JournalRecord lost;
    lost.header.size = 0;
    if (owner->unreported_lost > 0) {
        begin(&lost, PERF_RECORD_LOST, 0);
        add_bytes(&lost, (uint64_t[]){id_of(event), owner->unreported_lost}, 2 * sizeof(uint64_t));
        add_trailer(&lost, event, running);
    }
    /* The kernel never fills a ring to the last byte. */
    if (control->data_head - control->data_tail + lost.header.size + record->header.size >=
        owner->ring_bytes) {
        owner->unreported_lost++;
        event->lost++;
        return false;
    }
    if (owner->unreported_lost > 0)
        copy_in(event->output, &lost);
    owner->unreported_lost = 0;
    copy_in(event->output, record);

    bool own_mark = owner->attr.watermark && owner->attr.wakeup_watermark;
    if (control->data_head - owner->woken_at >
        (own_mark ? owner->attr.wakeup_watermark : owner->ring_bytes / 2)) {
        owner->woken_at = control->data_head;
        filling_id = event->output;
    }
    return true;
}

static void add_stack(JournalRecord *record, const Event *event, const Stack *stack) {
    add_if(record, event, PERF_SAMPLE_CALLCHAIN,
           (stack && stack->n_kernel ? stack->n_kernel + 1 : 0) + (stack && stack->user ? 2 : 0));
    if (stack && stack->n_kernel && (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)) {
        add_if(record, event, PERF_SAMPLE_CALLCHAIN, PERF_CONTEXT_KERNEL);
        add_bytes(record, stack->kernel, stack->n_kernel * sizeof *stack->kernel);
    }
    if (stack && stack->user) {
        add_if(record, event, PERF_SAMPLE_CALLCHAIN, PERF_CONTEXT_USER);
        add_if(record, event, PERF_SAMPLE_CALLCHAIN, stack->user);
    }
    add_if(record, event, PERF_SAMPLE_REGS_USER,
           stack ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_NONE);
    if (stack && (event->attr.sample_type & PERF_SAMPLE_REGS_USER))
        add_bytes(record, stack->registers, sizeof stack->registers);

    /* A snapshot takes its full room, however little of that is filled. */
    size_t room = stack ? event->attr.sample_stack_user : 0;
    add_if(record, event, PERF_SAMPLE_STACK_USER, room);
    if (room == 0)
        return;
    size_t filled = MIN(stack->n_bytes, room), end = record->header.size + room;
    add_bytes(record, stack->bytes, filled);
    record->header.size = end;
    add_if(record, event, PERF_SAMPLE_STACK_USER, filled);
}

/* Pieces are far smaller than the real helper's, so that most stacks take several. */
static void write_stack_parts(const Event *sampled, const Running *running, const Stack *stack) {
    enum {
        PIECE_BYTES = 1024
    };
    Event *event = &machine->events[machine->cpus[sampled->cpu].helper_output];
    const HelperSettings *settings = &machine->helper.settings;
    size_t size =
        stack->n_bytes <= settings->whole_stack_bytes ? stack->n_bytes : settings->stack_bytes;
    for (size_t at = 0; at < size && event->enabled && !event->dead; at += PIECE_BYTES) {
        HelperHeader header = {.kind = HELPER_STACK,
                               .part = at / PIECE_BYTES,
                               .size = MIN(size - at, PIECE_BYTES),
                               .event_id = id_of(sampled),
                               .address = stack->registers[SAMPLED_SP] + at};
        header.raw_size = sizeof header - sizeof header.raw_size + header.size;
        JournalRecord record;
        begin(&record, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL);
        add_if(&record, event, PERF_SAMPLE_IDENTIFIER, id_of(event));
        add_if(&record, event, PERF_SAMPLE_TID, ids_of(running));
        add_if(&record, event, PERF_SAMPLE_TIME, machine->monotonic_ns);
        add_bytes(&record, &header, sizeof header);
        add_bytes(&record, stack->bytes + at, header.size);
        if (!output(event, running, &record))
            return;
    }
}

bool rings_write_sample(Event *event, const Running *running, uint64_t address,
                        const Stack *stack) {
    if (event->has_helper && stack)
        write_stack_parts(event, running, stack);
    JournalRecord record;
    begin(&record, PERF_RECORD_SAMPLE,
          address == GUEST_ADDRESS ? PERF_RECORD_MISC_GUEST_KERNEL
          : address > INT64_MAX    ? PERF_RECORD_MISC_KERNEL
                                   : PERF_RECORD_MISC_USER);
    add_if(&record, event, PERF_SAMPLE_IDENTIFIER, id_of(event));
    add_if(&record, event, PERF_SAMPLE_IP, address);
    add_if(&record, event, PERF_SAMPLE_TID, ids_of(running));
    add_if(&record, event, PERF_SAMPLE_TIME, machine->monotonic_ns);
    add_if(&record, event, PERF_SAMPLE_ID, id_of(event));
    add_if(&record, event, PERF_SAMPLE_CPU, event->cpu);
    add_if(&record, event, PERF_SAMPLE_PERIOD, event->attr.sample_period);
    add_stack(&record, event, stack);
    add_if(&record, event, PERF_SAMPLE_CGROUP, running->cgroup);
    return output(event, running, &record);
}

void rings_write(Event *event, const Running *running, uint32_t type, uint16_t misc,
                 const void *fields, size_t size, const char *text) {
    JournalRecord record;
    begin(&record, type, misc);
    add_bytes(&record, fields, size);
    if (text)
        add_bytes(&record, text, strlen(text) + 1);
    add_trailer(&record, event, running);
    output(event, running, &record);
}

bool rings_want_reader(void) {
    return filling_id != 0;
}

void rings_wake(void) {
    uint32_t id = filling_id;
    filling_id = 0;
    for (uint32_t other = machine->last_id; id == 0 && other > 0; other--)
        if (machine->events[other].enabled)
            id = machine->events[other].output;
    g_autofree char *path = folder_path("/events/%u", id);
    auto_fd int fd = id ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    /* The daemon reads nothing from it, and only an empty FIFO gives an edge on every kernel. */
    char byte = 0;
    if (fd >= 0 && (read(fd, &byte, 1) == 0 || write(fd, &byte, 1) != 1))
        die("cannot write to %s", path);
}

void rings_reset(void) {
    for (uint32_t id = 1; id <= machine->last_id; id++)
        if (rings[id])
            munmap(g_steal_pointer(&rings[id]), mapped_bytes(id));
    machine->last_id = filling_id = 0;
    memset(machine->ids_by_inode, 0, sizeof machine->ids_by_inode);
    for (int cpu = 0; cpu < MACHINE_CPUS_MAX; cpu++)
        machine->cpus[cpu].first_event = machine->cpus[cpu].helper_output = 0;
    folder_remove("/events");
    folder_remove("/rings");
    folder_put("", "/events/0");
    folder_put("", "/rings/0");
}
