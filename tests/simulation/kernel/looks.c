#include "tests/simulation/kernel/looks.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-interface/bpf/wait_budget.h"
#include "kernel-interface/bpf/wait_records.h"
#include "lib/base/files.h"
#include "lib/base/order.h"
#include "tests/simulation/kernel/folder.h"
#include "tests/simulation/kernel/host.h"
#include "tests/simulation/kernel/tasks.h"
#include "tests/simulation/kernel/work.h"

typedef struct {
    Running running;
    uint64_t address, ran_ns;
    SchedulerState state;
    uint32_t uid;
    bool waits, has_run, is_restless, is_held;
} Waiter;

typedef struct {
    WaitControl *control;
    uint8_t *ring; /* the consumer's page, the producer's, and the data twice */
} Maps;

static GTree *waiters;
static WaitBudget budget;
static uint32_t generation;

static int compare_tids(const void *a, const void *b) {
    return ORDER(GPOINTER_TO_INT(a), GPOINTER_TO_INT(b));
}

static Waiter *waiter_of(uint64_t tid) {
    waiters = waiters ? waiters : g_tree_new(compare_tids);
    Waiter *waiter = g_tree_lookup(waiters, GINT_TO_POINTER(tid));
    if (!waiter)
        g_tree_insert(waiters, GINT_TO_POINTER(tid), waiter = g_new0(Waiter, 1));
    return waiter;
}

static uint64_t tids_of(Line *line, uint64_t *last) {
    g_auto(GStrv) ends = g_strsplit(line_word(line, 0), "-", 2);
    *last = number_of(ends[ends[1] ? 1 : 0]);
    return number_of(ends[0]);
}

static SchedulerState state_named(const char *name) {
    static const char *const names[] = {[SCHEDULED_RUNNABLE] = "runnable",
                                        [SCHEDULED_THROTTLED] = "throttled",
                                        [SCHEDULED_INTERRUPTIBLE] = "other",
                                        [SCHEDULED_BLOCK_IO] = "disk",
                                        [SCHEDULED_STOPPED] = "stopped"};
    for (SchedulerState state = 0; state < G_N_ELEMENTS(names); state++)
        if (g_strcmp0(name, names[state]) == 0)
            return state;
    die("there is no state %s", name);
}

static void run_block(Line *line) {
    uint64_t last;
    for (uint64_t tid = tids_of(line, &last); tid <= last; tid++) {
        g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, tid);
        Waiter *waiter = waiter_of(tid);
        waiter->running = tasks_running(text);
        waiter->address = host_address(line_word(line, 1));
        waiter->state = state_named(line_option(line, "state", "disk"));
        waiter->uid = (uint32_t)number_of(line_option(line, "uid", "0"));
        waiter->is_restless = line_switch(line, "restless", false);
        waiter->waits = waiter->has_run = true;
    }
}

static void run_wake(Line *line) {
    uint64_t last;
    for (uint64_t tid = tids_of(line, &last); tid <= last; tid++) {
        waiter_of(tid)->waits = false;
        waiter_of(tid)->has_run = true;
        waiter_of(tid)->is_held &= line_switch(line, "seen", true);
    }
}

static size_t ring_file_bytes(void) {
    return 2 * ((size_t)getpagesize() + WAIT_RING_BYTES);
}

static void *map_file(HelperFile file, size_t size) {
    g_autofree char *path = folder_path("/helper/%u", file);
    auto_fd int fd = open(path, O_RDWR | O_CLOEXEC);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        die("the daemon has not loaded the waits program");
    return memory;
}

static void write_record(const Maps *maps, WaitRecordKind kind, const void *record, uint32_t size) {
    size_t page = (size_t)getpagesize();
    uint64_t *consumed = (void *)maps->ring, *produced = (void *)(maps->ring + page);
    HelperHeader header = {.kind = kind, .size = size};
    uint32_t whole_size = sizeof header + size;
    uint8_t whole[BPF_RINGBUF_HDR_SZ + sizeof header + sizeof(WaitRecord)] = {0};
    memcpy(whole, &whole_size, sizeof whole_size);
    memcpy(whole + BPF_RINGBUF_HDR_SZ, &header, sizeof header);
    memcpy(whole + BPF_RINGBUF_HDR_SZ + sizeof header, record, size);
    size_t length = BPF_RINGBUF_HDR_SZ + (whole_size + 7) / 8 * 8;
    if (*produced + length - *consumed > WAIT_RING_BYTES)
        die("the ring of waits is full");
    for (size_t i = 0; i < length; i++) {
        uint8_t *place = maps->ring + 2 * page + (*produced + i) % WAIT_RING_BYTES;
        place[0] = place[WAIT_RING_BYTES] = whole[i];
    }
    *produced += length;
}

static gboolean look_at(G_GNUC_UNUSED void *tid, void *value, void *data) {
    static GRand *random;
    random = random ? random : g_rand_new_with_seed(1);
    const Maps *maps = data;
    Waiter *waiter = value;
    WaitRecord wait = {machine->monotonic_ns, waiter->running.tid, waiter->running.pid,
                       .uid = waiter->uid};
    uint32_t *retake = &maps->control->retake[wait.tid % WAIT_RETAKES];
    bool has_run = waiter->has_run || waiter->is_restless,
         is_retaken = *retake == (uint32_t)wait.tid;
    waiter->is_held &= generation == maps->control->generation;
    if (waiter->is_held && !has_run && !is_retaken)
        return FALSE;
    if (waiter->is_held)
        write_record(maps, HELPER_WAIT_END, &wait, offsetof(WaitRecord, ran_ns));
    *retake = is_retaken ? 0 : *retake;
    waiter->is_held = waiter->has_run = false;
    waiter->ran_ns = has_run ? machine->monotonic_ns : waiter->ran_ns;
    wait.weight = waiter->waits ? wait_budget_choose(&budget, wait.uid, g_rand_int(random)) : 0;
    if (wait.weight == 0)
        return FALSE;
    waiter->is_held = waiter->state > SCHEDULED_THROTTLED;
    wait.ran_ns = waiter->ran_ns;
    wait.cgroup = waiter->running.cgroup;
    wait.state = waiter->state;
    wait.flags = (waiter->is_held ? WAIT_IS_HELD : 0) | (is_retaken ? WAIT_IS_RETAKEN : 0);
    wait.kernel[wait.n_kernel++] = waiter->address + 1;
    wait.kernel[wait.n_kernel++] = host_address("do_syscall_64") + 1;
    write_record(maps, HELPER_WAIT, &wait, offsetof(WaitRecord, kernel[2]));
    return FALSE;
}

static void run_look(Line *line) {
    uint64_t interval_ns = duration_of(line_word(line, 0));
    Maps maps = {map_file(HELPER_WAIT_CONTROL, sizeof(WaitControl)),
                 map_file(HELPER_WAIT_RING, ring_file_bytes())};
    wait_budget_reset(&budget, maps.control->budget);
    while (!wait_budget_fit(&budget))
        continue;
    wait_budget_plan(&budget);
    LookRecord look = {machine->monotonic_ns, interval_ns, maps.control->generation, 0};
    write_record(&maps, HELPER_LOOK, &look, sizeof look);
    if (waiters)
        g_tree_foreach(waiters, look_at, &maps);
    generation = look.generation;
    munmap(maps.control, sizeof(WaitControl));
    munmap(maps.ring, ring_file_bytes());
    work_rest(interval_ns);
}

const Command look_commands[] = {
    {"block", run_block},
    {"wake", run_wake},
    {"look", run_look},
    {NULL, NULL},
};
