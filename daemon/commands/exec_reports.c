#include "daemon/commands/exec_reports.h"

#include "kernel-interface/bpf/exec_record.h"
#include "kernel-interface/bpf/kernel_bpf.h"
#include "kernel-interface/sampling/sampler_helper.h"
#include "lib/base/files.h"

struct ExecReports {
    int ring_fd, link_fd;
    KernelBpfRing *ring;

    /* During a drain. */
    KeptArguments kept;
    void (*handle)(const TaskRecord *record, void *data);
    void *data;
};

static int take_report(void *data, void *bytes, size_t size) {
    const ExecReports *reports = data;
    const ExecRecord *exec = bytes;
    if (size < offsetof(ExecRecord, arguments))
        return 0;
    CommandLine line = {exec->arguments, size - offsetof(ExecRecord, arguments), exec->is_cut,
                        NULL};
    TaskRecord record = {
        .type = TASK_COMMAND,
        .time_ns = exec->time_ns,
        .pid = (pid_t)exec->pid,
        .tid = (pid_t)exec->pid,
        .command.runner = {true, exec->is_contained, exec->uid},
    };
    g_autofree char *command = command_line_keep(&line, reports->kept, &record.command.is_partial);
    record.text = command;
    reports->handle(&record, reports->data);
    return 0;
}

ExecReports *exec_reports_open(const Broker *broker) {
    HelperRefusal refusal;
    auto_fd int program_fd = broker_open_helper(broker, HELPER_EXEC_PROGRAM, &refusal);
    if (program_fd < 0)
        return NULL;
    auto_fd int namespace_fd = broker_open_helper(broker, HELPER_EXEC_NAMESPACE, &refusal);
    ExecReports *reports = g_new(ExecReports, 1);
    *reports = (ExecReports){broker_open_helper(broker, HELPER_EXEC_RING, &refusal), .link_fd = -1};
    uint32_t pid_namespace = helper_settings_make(0, 0).pid_namespace;
    if (kernel_bpf_update(namespace_fd, &(uint32_t){0}, &pid_namespace) == 0 &&
        (reports->ring = kernel_bpf_ring_open(reports->ring_fd, take_report, reports)) &&
        (reports->link_fd = kernel_bpf_attach(program_fd)) >= 0)
        return reports;
    exec_reports_free(reports);
    return NULL;
}

void exec_reports_free(ExecReports *reports) {
    if (!reports)
        return;
    fd_clear(&reports->link_fd);
    g_clear_pointer(&reports->ring, kernel_bpf_ring_close);
    fd_clear(&reports->ring_fd);
    g_free(reports);
}

int exec_reports_wake_fd(const ExecReports *reports) {
    return reports->ring_fd;
}

void exec_reports_drain(ExecReports *reports, KeptArguments kept,
                        void (*handle)(const TaskRecord *record, void *data), void *data) {
    reports->kept = kept;
    reports->handle = handle;
    reports->data = data;
    kernel_bpf_ring_consume(reports->ring);
}
