/* kernel_code bpf|seccomp MILLISECONDS GATE: burns CPU in code that the kernel compiles for this
 * process. The BPF program is attached to nothing, and the filter allows everything. Exits with 77
 * if the kernel declines. With `map`, it burns CPU in calls on a BPF map instead. */
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "burn.h"

#define LENGTH 2000
#define DECLINED 77

static int load_bpf(const char *name) {
    static struct bpf_insn code[LENGTH];
    code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 12345};
    code[LENGTH - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    union bpf_attr load;
    memset(&load, 0, sizeof load);
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insn_cnt = LENGTH;
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "GPL";
    strncpy(load.prog_name, name, sizeof load.prog_name - 1);
    int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    if (fd < 0)
        err(DECLINED, "BPF_PROG_LOAD");
    return fd;
}

static void run_bpf(int fd, long ms) {
    char packet[64] = {0};
    FOR_CPU_MS(ms) {
        union bpf_attr run;
        memset(&run, 0, sizeof run);
        run.test.prog_fd = (uint32_t)fd;
        run.test.data_in = (uintptr_t)packet;
        run.test.data_size_in = sizeof packet;
        run.test.repeat = 1000;
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) < 0)
            err(DECLINED, "BPF_PROG_TEST_RUN");
    }
}

static void run_map(long ms) {
    static char value[1 << 18];
    uint32_t key = 0;
    union bpf_attr call;
    memset(&call, 0, sizeof call);
    call.map_type = BPF_MAP_TYPE_ARRAY;
    call.key_size = sizeof key;
    call.value_size = sizeof value;
    call.max_entries = 1;
    long fd = syscall(SYS_bpf, BPF_MAP_CREATE, &call, sizeof call);
    memset(&call, 0, sizeof call);
    call.map_fd = (uint32_t)fd;
    call.key = (uintptr_t)&key;
    call.value = (uintptr_t)value;
    FOR_CPU_MS(ms)
    if (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &call, sizeof call) < 0)
        err(DECLINED, "BPF_MAP_UPDATE_ELEM");
}

static void run_seccomp(long ms) {
    static struct sock_filter code[LENGTH];
    /* A filter that reads no argument has its answers cached, and is not run. */
    code[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16);
    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 12345);
    code[LENGTH - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH, code}) < 0)
        err(DECLINED, "seccomp");
    FOR_CPU_MS(ms)
    getppid();
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(2, "usage: kernel_code bpf|seccomp|map MILLISECONDS GATE");
    if (strcmp(argv[1], "bpf") == 0) {
        run_bpf(load_bpf("multiply"), number(argv[2]));
    } else if (strcmp(argv[1], "map") == 0) {
        run_map(number(argv[2]));
    } else {
        /* The kernel packs compiled code, so the filter is likely to lie just after this. */
        load_bpf("never_run");
        run_seccomp(number(argv[2]));
    }
    gate(argv[3]);
    return 0;
}
