/* What passes between the broker and its clients, and the operations behind each request. */
#pragma once

#include "kernel-interface/broker.h"

typedef enum {
    ASK_PERF = 1,
    ASK_WORKER,
    ASK_KALLSYMS,
    ASK_MODULES,
    ASK_BPF_FUNCTIONS,
    ASK_MAPS,
    ASK_MAPPED_FILE,
    ASK_JIT_MAP,
    ASK_LAUNCH,
} BrokerAsk;

typedef struct {
    uint32_t ask;
    union {
        PerfRequest perf;
        pid_t tid;
        MappedFile file;
        struct {
            pid_t tid, number;
        } jit;
    };
} BrokerRequest;

/* A descriptor comes with it unless `error` is set, or a launch was asked for. */
typedef struct {
    int error;
    union {
        pid_t pids[2];
        ProcessFacts process;
        LaunchFacts launch;
        bool by_path;
    };
} BrokerReply;

int privileged_open_perf(const PerfRequest *request);
int privileged_list_bpf_functions(void);
int privileged_open_maps(pid_t tid, ProcessFacts *facts);
int privileged_read_launch(pid_t tid, LaunchFacts *facts); /* 0 or an errno */
int privileged_open_jit_map(pid_t tid, pid_t number);
int privileged_open_mapped_file(const MappedFile *file, bool *by_path);
