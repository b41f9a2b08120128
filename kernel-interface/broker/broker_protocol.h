/* What passes between the broker and its clients, and the operations behind each request. */
#pragma once

#include "kernel-interface/broker/broker.h"

typedef enum {
    ASK_PERF = 1,
    ASK_HELPER,
    ASK_WORKER,
    ASK_KALLSYMS,
    ASK_MODULES,
    ASK_BPF_FUNCTIONS,
    ASK_MAPS,
    ASK_MAPPED_FILE,
    ASK_JIT_MAP,
    ASK_JOB_RANK,
    ASK_JITDUMP,
    ASK_MEMORY,
    ASK_CONTAINER_FILE,
} BrokerAsk;

typedef struct {
    uint32_t ask;
    union {
        PerfRequest perf;
        uint32_t helper_file;
        pid_t tid;
        MappedFile file;
        ContainerRequest container;
        struct {
            pid_t tid, number;
        } jit;
    };
} BrokerRequest;

/* A descriptor comes with it, unless `error` is set or a job and rank were asked for. */
typedef struct {
    int error;
    union {
        pid_t pids[2];
        HelperRefusal refusal;
        ProcessFacts process;
        JobRankFacts job_rank;
        FileOrigin origin;
    };
} BrokerReply;

int privileged_open_perf(const PerfRequest *request, int leader);
int privileged_open_helper(uint32_t file, HelperRefusal *refusal);
/* Makes the sample program run at each sample of that event. */
bool privileged_attach_helper(int event_fd);
int privileged_list_bpf_functions(void);
int privileged_open_maps(pid_t tid, ProcessFacts *facts);
int privileged_read_job_rank(pid_t tid, JobRankFacts *facts); /* 0 or an errno */
int privileged_open_jit_map(pid_t tid, pid_t number);
int privileged_open_jitdump(const MappedFile *file);
int privileged_open_memory(pid_t tid, RuntimeSet allowed);
int privileged_open_container_file(ContainerRequest *request);
int privileged_open_mapped_file(const MappedFile *file, FileOrigin *origin);
/* An O_PATH descriptor of that path as the task sees it, which follows no symbolic link. */
int privileged_find_in_root(int task_fd, const char *path);

/* Folders under /proc. The peer's is -1 unless it is in the mapping's mount namespace. */
typedef struct {
    int peer_fd, own_fd;
} MountViews;

/* False if a file that was found by its path lies on a mount that the mapping cannot be of. */
bool privileged_examine_mount(int fd, const MappedFile *file, const MountViews *views, bool by_path,
                              MountFacts *facts);
