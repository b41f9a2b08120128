/* The broker's perf events and BPF listing. The layout of records is fixed here, and decoded in
 * records.c. */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/events/event_attr.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/records/registers.h"
#include "lib/base/files.h"

#define BPF_FUNCTIONS_PER_PROGRAM_MAX 256

/* `build_id` and `ksymbol` stay off: on many kernels they corrupt other perf users' records. */
static void ask_for_task_records(const PerfRequest *request, struct perf_event_attr *attr) {
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_DUMMY;
    attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr->sample_id_all = 1;
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
    attr->cgroup = (request->flags & PERF_CGROUPS) != 0;
    attr->namespaces = (request->flags & PERF_NAMESPACES) != 0;
    attr->exclude_kernel = attr->exclude_hv = 1;
    attr->wakeup_watermark = request->ring_bytes / 4;
}

static void ask_for_helper_records(struct perf_event_attr *attr) {
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_BPF_OUTPUT;
    attr->sample_period = 1;
    attr->sample_type =
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
}

static bool ask_for_samples(const PerfRequest *request, struct perf_event_attr *attr) {
    g_autoptr(GArray) codes = event_encode(request->name, NULL);
    if (!codes || request->variant >= codes->len || request->period == 0)
        return false;
    const EventCode *code = &g_array_index(codes, EventCode, request->variant);
    if (code->counts_only && request->counting != COUNT_ONLY)
        return false;
    event_code_fill(code, attr);
    attr->precise_ip = MIN(attr->precise_ip, request->precise);
    /* Some kernels want privilege for kernel frames, even of an event that excludes the kernel. */
    if (request->flags & PERF_USER_ONLY)
        attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = 1;
    attr->sample_period = request->period;
    attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                        PERF_SAMPLE_TIME | (request->flags & PERF_CGROUPS ? PERF_SAMPLE_CGROUP : 0);
    if (request->rate_hz && request->counting == COUNT_NONE) {
        attr->freq = 1;
        attr->sample_freq = request->rate_hz;
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    }
    attr->wakeup_watermark = request->ring_bytes / 2;
    if (request->stacks != STACKS_NONE) {
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = SAMPLED_REGISTER_MASK;
        attr->sample_stack_user = SHORT_SNAPSHOT_BYTES;
    }
    if (request->stacks == STACKS_UNWIND) {
        /* The short snapshot stays, for a sample whose parts are lost. */
        if (!(request->flags & PERF_HELPER))
            attr->sample_stack_user = request->stack_bytes & ~7u;
        attr->wakeup_watermark = request->ring_bytes / 3; /* such a ring holds few samples */
    }
    return true;
}

/* Turns a sampling event into one that counts the same. */
static void ask_for_counts(const PerfRequest *request, struct perf_event_attr *attr) {
    attr->sample_period = attr->sample_type = 0;
    attr->precise_ip = 0;
    if (request->counting == COUNT_ONLY)
        return;
    attr->inherit = attr->inherit_stat = request->counting == COUNT_ALL_THREADS;
    attr->read_format = 0;
    attr->sample_type = PERF_SAMPLE_TIME;
    attr->sample_id_all = 1;
    attr->wakeup_watermark = request->ring_bytes / 4;
}

int privileged_open_perf(const PerfRequest *request, int leader) {
    struct perf_event_attr attr = {
        .size = sizeof attr,
        /* The kernel checks that a group fits the counters only for members that are enabled. */
        .disabled = (leader < 0),
        .inherit = request->follow > 0,
        /* No exec enables an event of a whole CPU, but with this Arm's check counts the leader. */
        .enable_on_exec = leader < 0,
        .watermark = 1,
        /* CLOCK_BOOTTIME is refused for hardware counters. */
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
                       (request->flags & PERF_COUNT_LOST ? PERF_FORMAT_LOST : 0),
    };
    if (request->name[0] == '\0' && request->is_helper_output) {
        ask_for_helper_records(&attr);
    } else if (request->name[0] == '\0') {
        ask_for_task_records(request, &attr);
    } else if (!ask_for_samples(request, &attr)) {
        errno = EINVAL;
        return -1;
    }
    if (request->counting != COUNT_NONE)
        ask_for_counts(request, &attr);
    auto_fd int fd =
        event_attr_open(&attr, request->follow > 0 ? request->follow : -1, request->cpu, leader);
    bool has_helper = (request->flags & PERF_HELPER) && (attr.sample_type & PERF_SAMPLE_CALLCHAIN);
    return fd >= 0 && has_helper && !privileged_attach_helper(fd) ? -1 : g_steal_fd(&fd);
}

static int bpf(enum bpf_cmd command, union bpf_attr *attr) {
    return (int)syscall(SYS_bpf, command, attr, sizeof *attr);
}

/* kallsyms has these too, but without sizes, and classic filters lie unlisted between them. */
static void list_program(uint32_t id, int out) {
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.prog_id = id;
    auto_fd int fd = bpf(BPF_PROG_GET_FD_BY_ID, &attr);

    uint64_t addresses[BPF_FUNCTIONS_PER_PROGRAM_MAX] = {0};
    uint32_t sizes[BPF_FUNCTIONS_PER_PROGRAM_MAX] = {0};
    struct bpf_prog_info program;
    memset(&program, 0, sizeof program);
    program.nr_jited_ksyms = program.nr_jited_func_lens = BPF_FUNCTIONS_PER_PROGRAM_MAX;
    program.jited_ksyms = (uintptr_t)addresses;
    program.jited_func_lens = (uintptr_t)sizes;
    attr.info.bpf_fd = (uint32_t)fd;
    attr.info.info_len = sizeof program;
    attr.info.info = (uintptr_t)&program;
    if (fd < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) < 0)
        return;

    for (uint32_t i = 0; i < BPF_FUNCTIONS_PER_PROGRAM_MAX && addresses[i] != 0; i++) {
        BpfFunction function;
        memset(&function, 0, sizeof function);
        function.address = addresses[i];
        function.size = sizes[i];
        function.function = i;
        function.loaded_ns = program.load_time;
        memcpy(function.tag, program.tag, sizeof function.tag);
        memcpy(function.name, program.name, sizeof function.name - 1);
        fd_write_all(out, &function, sizeof function);
    }
}

int privileged_list_bpf_functions(void) {
    int out = memfd_create("bpf-functions", MFD_CLOEXEC);
    if (out < 0)
        return -1;
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    for (; bpf(BPF_PROG_GET_NEXT_ID, &attr) == 0; attr.start_id = attr.next_id)
        list_program(attr.next_id, out);
    lseek(out, 0, SEEK_SET);
    return out;
}
