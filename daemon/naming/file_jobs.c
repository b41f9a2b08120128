#include "daemon/naming/file_jobs.h"

#include "daemon/tracking/namespace_peer.h"

bool mapped_code_is_still_mapped(const Processes *processes, const MappedCode *code) {
    const Process *process = processes_find(processes, code->use.pid);
    const Mapping *mapping =
        process ? address_space_find(process->space, code->mapping.start) : NULL;
    return mapping && mapping->code == code;
}

bool mapped_code_is_program(const Processes *processes, const MappedCode *code) {
    const Process *process = processes_find(processes, code->use.pid);
    return process && process->program->path == code->path;
}

pid_t mapped_code_live_thread(const Processes *processes, const MappedCode *code) {
    const Process *process = processes_find(processes, code->use.pid);
    bool replaced = process && process->changed_ns > code->mapping.time_ns &&
                    !mapped_code_is_still_mapped(processes, code);
    return replaced ? 0 : process_live_thread(process);
}

void mapped_file_describe(Processes *processes, const MappedCode *code, pid_t pid,
                          MappedFile *mapped) {
    mapped->peer = namespace_peer_find(processes, processes_find(processes, pid),
                                       code->mapping.mount_namespace);
    const Process *peer = processes_owner(processes, mapped->peer);
    mapped->namespace_ns = peer ? peer->namespace_ns : MOUNT_TIME_UNKNOWN;
    mapped->peer_exec_ns = peer ? peer->changed_ns : MOUNT_TIME_UNKNOWN;
    mapped->archive_offset = code->check.in_archive ? code->mapping.offset : 0;
    mapped->mount_namespace = code->mapping.mount_namespace;
    mapped->start = code->mapping.start;
    mapped->end = code->mapping.end;
    mapped->device = code->mapping.device;
    mapped->inode = code->mapping.inode;
    g_strlcpy(mapped->path, code->path, sizeof mapped->path);
}

Job *file_job_new(Processes *processes, JobType type, const MappedCode *code) {
    Job *job = g_malloc0(job_size(&(Job){.type = type}));
    job->type = type;
    job->file.mapped.tid = mapped_code_live_thread(processes, code);
    mapped_file_describe(processes, code, code->use.pid, &job->file.mapped);
    return job;
}
