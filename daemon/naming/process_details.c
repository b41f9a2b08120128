#include "daemon/naming/process_details.h"

#define TRIES_MAX 3
#define ASKING_MAX 1024

struct ProcessDetails {
    const Config *config;
    Workers *workers;
    const Processes *processes;
    GArray *noted; /* pid_t */
    unsigned n_asking;
};

typedef struct {
    ProcessDetails *details;
    Program *program;
    pid_t pid;
    bool wants_user;
} Question;

static bool is_due(const Program *program) {
    return !program->asking && program->tries < TRIES_MAX && program->path &&
           program->path[0] == '/';
}

void process_details_note(ProcessDetails *details, const Process *sampled) {
    if (sampled->program->tries >= TRIES_MAX)
        return;
    /* Ancestors come first, since a slice waits only for the answers about its own processes. */
    const Process *ancestor = processes_find(details->processes, sampled->parent);
    for (unsigned n = 0; ancestor && n < ANCESTORS_MAX; n++) {
        if (program_lacks_command(ancestor->program) && is_due(ancestor->program))
            g_array_append_val(details->noted, ancestor->pid);
        ancestor = processes_find(details->processes, ancestor->parent);
    }
    g_array_append_val(details->noted, sampled->pid);
}

static void take_rank(Program *program, JobRank variables) {
    variables.job[sizeof variables.job - 1] = variables.rank[sizeof variables.rank - 1] = '\0';
    if (!program->job && variables.job[0])
        program->job = g_ref_string_new_intern(variables.job);
    if (!program->rank && g_ascii_string_to_unsigned(variables.rank, 10, 0, G_MAXINT32, NULL, NULL))
        program->rank = g_ref_string_new_intern(variables.rank);
}

/* If the process has run another program since the question, the command may be that one's. */
static void take_command(const Question *question, uint64_t read_ns, GBytes *bytes) {
    const Process *process = processes_find(question->details->processes, question->pid);
    size_t size = bytes ? g_bytes_get_size(bytes) : 0;
    if (size == 0 || !program_lacks_command(question->program) ||
        (process && program_origin(process->program) != program_origin(question->program)))
        return;
    g_autofree char *command = g_strndup(g_bytes_get_data(bytes, NULL), size);
    program_set_command(question->program, command, read_ns);
}

static void on_answer(const JobResult *result, GBytes *bytes, void *data) {
    g_autofree Question *question = data;
    ProcessDetails *details = question->details;
    if (result->outcome == JOB_DONE) {
        take_rank(program_origin(question->program), result->rank.variables);
        take_command(question, result->rank.command_ns, bytes);
        if (question->wants_user && question->program->user_pid != question->pid) {
            question->program->user = result->rank.user;
            question->program->user_pid = question->pid;
        }
        question->program->tries = TRIES_MAX;
    }
    question->program->asking = false;
    program_unref(question->program);
    details->n_asking--;
}

static void ask(ProcessDetails *details, const Process *process) {
    Program *program = process->program;
    Job job = {.type = JOB_READ_RANK,
               .rank = {.tid = process_live_thread(process),
                        .wants_command = program_lacks_command(program),
                        .wants_user = program->user_pid != process->pid,
                        .arguments = details->config->arguments}};
    g_strlcpy(job.rank.program, program->path, sizeof job.rank.program);
    Question question = {details, g_rc_box_acquire(program), process->pid, job.rank.wants_user};
    program->asking = true;
    program->tries++;
    details->n_asking++;
    workers_submit(details->workers, &job, BACKGROUND, on_answer,
                   g_memdup2(&question, sizeof question));
}

void process_details_flush(ProcessDetails *details) {
    for (guint i = 0; i < details->noted->len && details->n_asking < ASKING_MAX; i++) {
        const Process *process =
            processes_find(details->processes, g_array_index(details->noted, pid_t, i));
        if (process_live_thread(process) && is_due(process->program))
            ask(details, process);
    }
    g_array_set_size(details->noted, 0);
}

ProcessDetails *process_details_new(const Config *config, Workers *workers,
                                    const Processes *processes) {
    ProcessDetails *details = g_new(ProcessDetails, 1);
    *details =
        (ProcessDetails){config, workers, processes, g_array_new(FALSE, FALSE, sizeof(pid_t)), 0};
    return details;
}

void process_details_free(ProcessDetails *details) {
    if (!details)
        return;
    g_array_unref(details->noted);
    g_free(details);
}
