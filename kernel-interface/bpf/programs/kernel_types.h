/* The fields of the kernel's structures that the programs read. libbpf finds their real offsets in
 * the running kernel's type information, so only names and sizes matter here. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_x86
struct pt_regs {
    unsigned long r14, r15, ip, sp;
};

struct thread_struct {
    unsigned long fsbase;
};
#else
struct pt_regs {
    uint64_t regs[31], sp, pc;
};

struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};
#endif

struct inode {
    unsigned long i_ino;
    long long i_size;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct cred {
    struct {
        unsigned int val;
    } uid;
};

struct signal_struct {
    int nr_threads;
};

struct mm_struct {
    struct file *exe_file;
    unsigned long start_code, start_brk;
    unsigned long start_stack, arg_start, arg_end;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_pgoff;
    struct file *vm_file;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct task_struct {
    int pid, tgid;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    const struct cred *real_cred;
    struct signal_struct *signal;
    uint64_t start_time, self_exec_id;
    struct pid *thread_pid;
    unsigned long sas_ss_sp, sas_ss_size;
    struct thread_struct thread;
};

struct perf_event_mmap_page {
    uint64_t data_head, data_tail, data_size;
};

struct perf_buffer {
    struct perf_event_mmap_page *user_page;
};

struct pmu {
    int task_ctx_nr;
};

struct perf_event_attr {
    uint64_t config;
    uint64_t exclude_user : 1, exclude_kernel : 1;
};

struct hrtimer {
    int64_t _softexpires;
};

typedef struct {
    struct {
        struct {
            int64_t counter;
        } a;
    } a;
} local64_t;

struct hw_perf_event {
    struct hrtimer hrtimer;
    uint64_t sample_period;
    local64_t period_left;
};

struct perf_event {
    uint64_t id;
    struct pmu *pmu;
    local64_t count;
    struct perf_event_attr attr;
    struct hw_perf_event hw;
    struct perf_buffer *rb;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

#pragma clang attribute pop
