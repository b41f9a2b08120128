/* The broker's loading of the in-kernel helper. The programs are those that were built into the
 * daemon, and nothing is pinned, so they end with the last descriptor. */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>

#include "kernel-interface/bpf/kernel_bpf.h"
#include "kernel-interface/bpf/requirements.h"
#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"

static int fds[N_HELPER_FILES] = {[0 ... N_HELPER_FILES - 1] = -1};
static HelperRefusal refusals[N_HELPER_FILES];

int privileged_open_helper(uint32_t file, HelperRefusal *refusal) {
    if (file >= N_HELPER_FILES || file == HELPER_SAMPLE_PROGRAM) {
        errno = EINVAL;
        return -1;
    }
    if (fds[file] < 0 && !refusals[file].text[0] &&
        helper_requirements_met(privilege_capabilities(), &refusals[file]))
        kernel_bpf_load(file, fds, &refusals[file]);
    *refusal = refusals[file];
    errno = EOPNOTSUPP;
    return fds[file] < 0 ? -1 : fcntl(fds[file], F_DUPFD_CLOEXEC, 0);
}

bool privileged_attach_helper(int event_fd) {
    return kernel_perf_ioctl(event_fd, PERF_EVENT_IOC_SET_BPF,
                             (unsigned long)fds[HELPER_SAMPLE_PROGRAM]) == 0;
}
