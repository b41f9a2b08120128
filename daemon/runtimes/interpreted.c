#include "daemon/runtimes/interpreted.h"

#include "daemon/runtimes/interleaving.h"
#include "daemon/runtimes/interpreter_builds.h"

#define QUESTIONS_FAILED_MAX 3

typedef struct {
    InterpreterBuilds *builds; /* NULL without the helper */
    DefinedFunctions *functions;
} Interpreters;

typedef struct {
    uint32_t serial; /* of the build that the helper was told of; 0 until then */
    uint64_t bias;
    uint32_t n_evaluator;
    CodeRange evaluator[EVALUATOR_RANGES_MAX]; /* as linked */
    unsigned n_failed;
} InterpreterProcess;

static void *start(G_GNUC_UNUSED Runtimes *runtimes) {
    Interpreters *shared = g_new0(Interpreters, 1);
    shared->functions = defined_functions_new(DEFINED_FUNCTIONS_BYTES_MAX);
    return shared;
}

static void stop(void *data) {
    Interpreters *shared = data;
    interpreter_builds_free(shared->builds);
    defined_functions_free(shared->functions);
    g_free(shared);
}

static void use_helper(void *data, const Broker *broker) {
    Interpreters *shared = data;
    if (!shared->builds)
        shared->builds = interpreter_builds_new(broker);
}

static void take_note(void *data, const void *bytes, size_t size, uint64_t time_ns) {
    defined_functions_add(((Interpreters *)data)->functions, bytes, size, time_ns);
}

static void place(RuntimeProcess *process, const KnownBuild *build) {
    InterpreterProcess *state = process->state;
    const InterpreterFacts *facts = &build->answer.facts;
    state->serial = facts->build.serial;
    state->bias = process->file.start - process->file.offset - facts->build.code_shift;
    state->n_evaluator = facts->n_evaluator;
    memcpy(state->evaluator, facts->evaluator, sizeof state->evaluator);
    if (!process->has_ended)
        interpreter_builds_place(((Interpreters *)process->shared)->builds, build, process->pid,
                                 state->bias);
}

/* Acts on what is known of the process's file, and returns that. */
static KnownBuild *follow_build(RuntimeProcess *process, uint64_t time_ns) {
    const Interpreters *shared = process->shared;
    const InterpreterProcess *state = process->state;
    KnownBuild *build = interpreter_builds_get(shared->builds, process->file.code, time_ns);
    /* Samples that it has taken may be waiting, and must still be finished. */
    if (build->state == BUILD_REFUSED && state->serial == 0)
        runtime_refuse(process, build->answer.refusal[0] ? build->answer.refusal : NULL);
    else if (build->state == BUILD_USABLE && state->serial != build->answer.facts.build.serial)
        place(process, build);
    return build;
}

static bool is_undecided(const RuntimeProcess *process, const KnownBuild *build) {
    return (build->state == BUILD_UNKNOWN || build->is_doubted) &&
           ((const InterpreterProcess *)process->state)->n_failed < QUESTIONS_FAILED_MAX;
}

/* Most forks have run another program by the end of the drain, and the helper need not hear of
 * those. */
static void attach(RuntimeProcess *process, const RuntimeProcess *parent) {
    process->state = g_new0(InterpreterProcess, 1);
    if (((Interpreters *)process->shared)->builds && !process->is_refused &&
        (parent || is_undecided(process, follow_build(process, process->file.mapped_ns))))
        runtime_want_poll(process);
}

static void ended(RuntimeProcess *process) {
    if (((InterpreterProcess *)process->state)->serial)
        interpreter_builds_unplace(((Interpreters *)process->shared)->builds, process->pid);
}

static void free_process(RuntimeProcess *process) {
    g_free(process->state);
}

static void poll_process(RuntimeProcess *process) {
    KnownBuild *build = follow_build(process, 0);
    if (!is_undecided(process, build))
        return;
    if (build->is_asked) {
        runtime_want_poll(process);
        return;
    }
    build->is_asked = true;
    runtime_ask(process, NEEDS_FILE, &(uint32_t){build->kind}, sizeof(uint32_t));
}

static void answered(RuntimeProcess *process, JobOutcome outcome, GBytes *answer) {
    InterpreterBuilds *builds = ((Interpreters *)process->shared)->builds;
    KnownBuild *build = interpreter_builds_get(builds, process->file.code, process->asked_ns);
    if (!interpreter_builds_learn(builds, build, outcome == JOB_DONE ? answer : NULL,
                                  process->asked_ns))
        ((InterpreterProcess *)process->state)->n_failed++;
    follow_build(process, process->asked_ns);
}

static bool is_walk_of(const RuntimeProcess *process, const KnownBuild *build,
                       const WalkHeader *walk) {
    const InterpreterProcess *state = process->state;
    return build->state == BUILD_USABLE && walk->serial == state->serial &&
           walk->bias == state->bias;
}

static bool begin(RuntimeProcess *process, Unwind *unwind, const Sample *sample) {
    if (!((Interpreters *)process->shared)->builds) {
        /* A service tells of the helper in its status, and a reload may yet bring it. */
        if (runtime_is_recorded(process))
            runtime_refuse(process, "Python, Ruby and PHP need the in-kernel helper, which is not "
                                    "running; record with sudo, or see `everprof doctor`");
        return false;
    }
    const KnownBuild *build = follow_build(process, sample->time_ns);
    if (is_undecided(process, build))
        runtime_want_poll(process);
    return sample->stack.runtime_size >= sizeof(WalkHeader) &&
           is_walk_of(process, build, (const WalkHeader *)sample->stack.runtime) &&
           interleaving_begin(unwind, sample);
}

static FramePlace place_of(const RuntimeProcess *process, const NativeFrame *native) {
    const InterpreterProcess *state = process->state;
    for (uint32_t i = 0; i < state->n_evaluator; i++)
        if (native->address - state->bias - state->evaluator[i].start <
            state->evaluator[i].end - state->evaluator[i].start)
            return FRAME_IN_EVALUATOR;
    return native->code->mapping.inode == process->file.code->mapping.inode ? FRAME_IN_INTERPRETER
                                                                            : FRAME_ELSEWHERE;
}

static void passed(RuntimeProcess *process, Unwind *unwind, const NativeFrame *native) {
    interleaving_pass(unwind, native, place_of(process, native));
}

/* By now the file has been identified, which may have shown it to be another than was thought. */
static StepResult finish(RuntimeProcess *process, Unwind *unwind, StepResult result) {
    const KnownBuild *build = follow_build(process, unwind->time_ns);
    bool holds = is_walk_of(process, build, (const WalkHeader *)unwind->captured);
    return interleaving_finish(unwind, result,
                               holds ? ((Interpreters *)process->shared)->functions : NULL,
                               interpreter_get(build->kind));
}

const Runtime interpreted_runtime = {
    .start = start,
    .stop = stop,
    .use_helper = use_helper,
    .take_note = take_note,
    .attach = attach,
    .ended = ended,
    .free = free_process,
    .poll = poll_process,
    .answered = answered,
    .begin = begin,
    .passed = passed,
    .finish = finish,
};
