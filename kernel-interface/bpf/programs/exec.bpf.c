/* Reports the arguments and the user of each program as it starts. By the time that the daemon
 * could read them from /proc, many programs have ended, or have written over them. */
#include "kernel-interface/bpf/exec_record.h"
#include "kernel-interface/bpf/programs/program_name.h"
#include "kernel-interface/bpf/programs/task_ids.h"

char program_license[] SEC("license") = "GPL";

/* The daemon's pid namespace. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint32_t);
} exec_namespace SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, EXEC_RING_BYTES);
} exec_ring SEC(".maps");

/* A tracepoint's program is never run twice at once on a CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, ExecRecord);
} exec_scratch SEC(".maps");

#define MET_PROGRAMS 256
#define WAKE_INTERVAL_NS 20000000

typedef struct {
    uint64_t woken_ns;
    uint64_t files[MET_PROGRAMS];
} MetInterpreters;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, MetInterpreters);
} met_interpreters SEC(".maps");

/* An interpreter's frames are not walked until the daemon has inspected its file, and a script may
 * end before the next drain. So the daemon is woken the first time that each one runs. */
static __always_inline bool should_wake(const struct task_struct *task, uint64_t now_ns) {
    MetInterpreters *met = bpf_map_lookup_elem(&met_interpreters, &(uint32_t){0});
    if (!met || !program_is_interpreter(task))
        return false;
    const struct inode *inode = task->mm->exe_file->f_inode;
    uint64_t file = inode->i_ino ^ (uint64_t)inode->i_size << 32;
    uint64_t *known = &met->files[file % MET_PROGRAMS];
    if (*known == file || now_ns - met->woken_ns < WAKE_INTERVAL_NS)
        return false;
    *known = file;
    met->woken_ns = now_ns;
    return true;
}

SEC("tp_btf/sched_process_exec")
int everprof_exec(void *context) {
    (void)context;
    const uint32_t *pid_namespace = bpf_map_lookup_elem(&exec_namespace, &(uint32_t){0});
    ExecRecord *record = bpf_map_lookup_elem(&exec_scratch, &(uint32_t){0});
    struct task_struct *task = bpf_get_current_task_btf();
    if (!pid_namespace || !record)
        return 0;
    record->pid = task_number(task, *pid_namespace);
    record->time_ns = bpf_ktime_get_ns();
    record->uid = (uint32_t)bpf_get_current_uid_gid();
    record->is_contained = task_is_contained(task, *pid_namespace);
    uint64_t wake = should_wake(task, record->time_ns) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    uint64_t most = bpf_ringbuf_query(&exec_ring, BPF_RB_AVAIL_DATA) > EXEC_RING_BYTES / 2
                        ? EXEC_ARGUMENT_BYTES_CROWDED
                        : EXEC_ARGUMENT_BYTES_MAX;
    uint64_t start = task->mm->arg_start, size = task->mm->arg_end - start;
    record->is_cut = size > most;
    size = size > most ? most : size;
    barrier_var(size);
    if (record->pid != 0 && size <= EXEC_ARGUMENT_BYTES_MAX &&
        bpf_probe_read_user(record->arguments, size, (const void *)start) == 0)
        bpf_ringbuf_output(&exec_ring, record, __builtin_offsetof(ExecRecord, arguments) + size,
                           wake);
    return 0;
}
