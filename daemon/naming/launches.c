#include "daemon/naming/launches.h"

#define TRIES_MAX 3
#define ASKING_MAX 1024

struct Launches {
    Pool *pool;
    const Processes *processes;
    void (*progress)(void *data);
    void *data;
    GArray *noted; /* pid_t */
    unsigned n_asking;
};

typedef struct {
    Launches *launches;
    Program *program;
    pid_t pid;
} Question;

static bool is_due(const Program *program) {
    return !program->asking && program->tries < TRIES_MAX && program->path &&
           program->path[0] == '/';
}

void launches_note(Launches *launches, const Process *sampled) {
    if (sampled->program->tries < TRIES_MAX)
        g_array_append_val(launches->noted, sampled->pid);
}

static void take_launch(Program *program, Launch launch) {
    launch.job[sizeof launch.job - 1] = launch.rank[sizeof launch.rank - 1] = '\0';
    if (!program->job && launch.job[0])
        program->job = g_ref_string_new_intern(launch.job);
    if (!program->rank && g_ascii_string_to_unsigned(launch.rank, 10, 0, G_MAXINT32, NULL, NULL))
        program->rank = g_ref_string_new_intern(launch.rank);
}

static void on_answer(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    g_autofree Question *question = data;
    Launches *launches = question->launches;
    if (result->outcome == JOB_DONE) {
        take_launch(program_origin(question->program), result->launch.variables);
        question->program->user = result->launch.user;
        question->program->user_pid = question->pid;
        question->program->tries = TRIES_MAX;
    }
    question->program->asking = false;
    program_unref(question->program);
    launches->n_asking--;
    launches->progress(launches->data);
}

static void ask(Launches *launches, const Process *process) {
    Program *program = process->program;
    Job job = {.type = JOB_LAUNCH, .launch.tid = process_live_thread(process)};
    g_strlcpy(job.launch.program, program->path, sizeof job.launch.program);
    Question question = {launches, g_rc_box_acquire(program), process->pid};
    program->asking = true;
    program->tries++;
    launches->n_asking++;
    pool_submit(launches->pool, &job, BACKGROUND, on_answer, g_memdup2(&question, sizeof question));
}

void launches_flush(Launches *launches) {
    for (guint i = 0; i < launches->noted->len && launches->n_asking < ASKING_MAX; i++) {
        const Process *process =
            processes_find(launches->processes, g_array_index(launches->noted, pid_t, i));
        if (process_live_thread(process) && is_due(process->program))
            ask(launches, process);
    }
    g_array_set_size(launches->noted, 0);
}

Launches *launches_new(Pool *pool, const Processes *processes, void (*progress)(void *data),
                       void *data) {
    Launches *launches = g_new(Launches, 1);
    *launches =
        (Launches){pool, processes, progress, data, g_array_new(FALSE, FALSE, sizeof(pid_t)), 0};
    return launches;
}

void launches_free(Launches *launches) {
    if (!launches)
        return;
    g_array_unref(launches->noted);
    g_free(launches);
}
