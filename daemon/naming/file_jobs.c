#include "daemon/naming/file_jobs.h"

bool mapped_code_is_still_mapped(const Processes *processes, const MappedCode *code) {
    const Process *process = processes_find(processes, code->pid);
    const Mapping *mapping = process ? address_space_find(process->space, code->start) : NULL;
    return mapping && mapping->code == code;
}

bool mapped_code_is_program(const Processes *processes, const MappedCode *code) {
    const Process *process = processes_find(processes, code->pid);
    return process && process->program->path == code->path;
}

pid_t mapped_code_live_thread(const Processes *processes, const MappedCode *code) {
    const Process *process = processes_find(processes, code->pid);
    bool replaced = process && process->changed_ns > code->mapped_ns &&
                    !mapped_code_is_still_mapped(processes, code);
    return replaced ? 0 : process_live_thread(process);
}

Job *file_job_new(Processes *processes, JobType type, const MappedCode *code) {
    Job *job = g_malloc0(job_size(&(Job){.type = type}));
    job->type = type;
    MappedFile *mapped = &job->file.mapped;
    mapped->tid = mapped_code_live_thread(processes, code);
    mapped->witness =
        processes_witness(processes, processes_find(processes, code->pid), code->mount_namespace);
    const Process *witness = processes_owner(processes, mapped->witness);
    mapped->namespace_ns = witness ? witness->namespace_ns : MOUNT_TIME_UNKNOWN;
    mapped->witness_exec_ns = witness ? witness->changed_ns : MOUNT_TIME_UNKNOWN;
    mapped->archive_offset = code->in_archive ? code->offset : 0;
    mapped->mount_namespace = code->mount_namespace;
    mapped->start = code->start;
    mapped->end = code->end;
    mapped->device = code->device;
    mapped->inode = code->inode;
    g_strlcpy(mapped->path, code->path, sizeof mapped->path);
    return job;
}
