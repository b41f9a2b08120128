/* What the name of a task's program says about it. */
#pragma once

#include "kernel-interface/bpf/programs/kernel_types.h"

/* Whether the file's name begins as python's, ruby's or php's does. */
static __always_inline bool program_is_interpreter(const struct task_struct *task) {
    const uint32_t pyth = 0x68747970, ruby = 0x79627572, php = 0x706870;
    uint32_t start = 0;
    bpf_probe_read_kernel(&start, sizeof start, task->mm->exe_file->f_path.dentry->d_name.name);
    return start == pyth || start == ruby || (start & 0xffffff) == php;
}
