#include "daemon/naming/file_jobs.h"

bool source_is_still_mapped(const Processes *processes, const Source *source) {
    const Process *process = processes_find(processes, source->pid);
    const Mapping *mapping = process ? address_space_find(process->space, source->start) : NULL;
    return mapping && mapping->source == source;
}

bool source_is_program(const Processes *processes, const Source *source) {
    const Process *process = processes_find(processes, source->pid);
    return process && process->program->path == source->path;
}

pid_t source_live_thread(const Processes *processes, const Source *source) {
    const Process *process = processes_find(processes, source->pid);
    bool replaced = process && process->changed_ns > source->mapped_ns &&
                    !source_is_still_mapped(processes, source);
    return replaced ? 0 : process_live_thread(process);
}

Job *source_job_new(Processes *processes, JobType type, const Source *source) {
    Job *job = g_malloc0(job_size(&(Job){.type = type}));
    job->type = type;
    MappedFile *mapped = &job->file.mapped;
    mapped->tid = source_live_thread(processes, source);
    mapped->witness = processes_witness(processes, processes_find(processes, source->pid),
                                        source->mount_namespace);
    const Process *witness = processes_owner(processes, mapped->witness);
    mapped->namespace_ns = witness ? witness->namespace_ns : MOUNT_TIME_UNKNOWN;
    mapped->witness_exec_ns = witness ? witness->changed_ns : MOUNT_TIME_UNKNOWN;
    mapped->archive_offset = source->in_archive ? source->offset : 0;
    mapped->mount_namespace = source->mount_namespace;
    mapped->start = source->start;
    mapped->end = source->end;
    mapped->device = source->device;
    mapped->inode = source->inode;
    g_strlcpy(mapped->path, source->path, sizeof mapped->path);
    return job;
}
