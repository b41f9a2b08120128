/* Reads a process's environment for the broker. It holds secrets, so only two values leave. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

#define ENVIRONMENT_MAX_BYTES (2 << 20)

/* mpirun's own variables come before Slurm's rank, which it passes on from the batch script. */
static const char *const job_variables[] = {
    "SLURM_JOB_ID=", "PMIX_NAMESPACE=", "OMPI_MCA_ess_base_jobid=", NULL};
static const char *const rank_variables[] = {
    "OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "SLURM_PROCID=", NULL};

static void copy_first(const char *environment, const char *end, const char *const *variables,
                       char *value, size_t size) {
    for (; *variables; variables++)
        for (const char *at = environment; at < end; at += strlen(at) + 1)
            if (g_str_has_prefix(at, *variables) && strlen(at) - strlen(*variables) < size) {
                g_strlcpy(value, at + strlen(*variables), size);
                return;
            }
}

int privileged_read_job_rank(pid_t tid, JobRankFacts *facts) {
    char path[32];
    g_snprintf(path, sizeof path, "/proc/%d", tid);
    auto_fd int task_fd = kernel_open(path, O_PATH | O_DIRECTORY);
    auto_fd int fd = task_fd < 0 ? -1 : openat(task_fd, "environ", O_RDONLY | O_CLOEXEC);
    size_t size;
    g_autofree char *environment = fd < 0 ? NULL : fd_read_all(fd, ENVIRONMENT_MAX_BYTES, &size);
    if (!environment)
        return errno;
    if (size == 0)
        return EAGAIN; /* as it is during an exec */
    JobRank *variables = &facts->variables;
    copy_first(environment, environment + size, job_variables, variables->job,
               sizeof variables->job);
    copy_first(environment, environment + size, rank_variables, variables->rank,
               sizeof variables->rank);
    explicit_bzero(environment, size);
    return readlinkat(task_fd, "exe", facts->program, sizeof facts->program - 1) < 0 ? errno : 0;
}
