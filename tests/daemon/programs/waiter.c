/* waiter MILLISECONDS SCENE...: plants known waits, each scene in threads of its own, for that
 * long; or with 0, until its input ends. It prints "ready" once the threads exist.
 *
 * Each wait is in a function called wait_NAME, and its thread has the scene's name. At the end it
 * prints, for each such function, "wait_NAME NANOSECONDS": the time that passed there, less the CPU
 * time. A wait that is still going on counts up to then. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

typedef struct Wait {
    const char *name;
    _Atomic int64_t ns, since_ns;
} Wait;

static Wait *waits[32];
static int n_waits;

static int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define DEFINE_WAIT(name, statement)                                                             \
    static Wait time_of_##name = {"wait_" #name, 0, 0};                                          \
    static __attribute__((constructor)) void list_##name(void) {                                 \
        waits[n_waits++] = &time_of_##name;                                                      \
    }                                                                                            \
    static __attribute__((noinline)) void wait_##name(void) {                                    \
        int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);                                      \
        time_of_##name.since_ns = clock_ns(CLOCK_MONOTONIC);                                     \
        statement;                                                                               \
        int64_t since_ns = atomic_exchange(&time_of_##name.since_ns, 0);                         \
        time_of_##name.ns +=                                                                     \
            clock_ns(CLOCK_MONOTONIC) - since_ns - (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns); \
    }

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, left = PTHREAD_MUTEX_INITIALIZER,
                       right = PTHREAD_MUTEX_INITIALIZER, of_pool = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold;
static int locked_file, empty_pipe[2], frozen_file;
static pid_t child;

static void burn(int64_t ns) {
    for (ns += clock_ns(CLOCK_THREAD_CPUTIME_ID); clock_ns(CLOCK_THREAD_CPUTIME_ID) < ns;)
        continue;
}

DEFINE_WAIT(three, usleep(30000))
DEFINE_WAIT(one, usleep(10000))
DEFINE_WAIT(brief_three, usleep(600))
DEFINE_WAIT(brief_one, usleep(200))
DEFINE_WAIT(long, sleep(3600))
DEFINE_WAIT(holding, usleep(20000))
DEFINE_WAIT(mutex, pthread_mutex_lock(&contended))
DEFINE_WAIT(left, pthread_mutex_lock(&left))
DEFINE_WAIT(right, pthread_mutex_lock(&right))
DEFINE_WAIT(rwlock, pthread_rwlock_rdlock(&shared))
DEFINE_WAIT(work, pthread_cond_wait(&work, &of_pool))
DEFINE_WAIT(flock, flock(locked_file, LOCK_EX))
DEFINE_WAIT(pipe, if (read(empty_pipe[0], &(char){0}, 1) < 0) err(1, "read"))
DEFINE_WAIT(poll, poll(&(struct pollfd){empty_pipe[0], POLLIN, 0}, 1, 3600000))
DEFINE_WAIT(child, waitpid(child, NULL, 0))
DEFINE_WAIT(frozen, if (write(frozen_file, "x", 1) < 0) err(1, "write"))
DEFINE_WAIT(cpu, burn(5000000))
DEFINE_WAIT(rest, usleep(5000))

static void start(const char *name, void (*scene)(void));

static void sleeps(void) {
    for (;;) {
        wait_three();
        wait_one();
    }
}

static void brief(void) {
    for (;;) {
        wait_brief_three();
        wait_brief_one();
    }
}

static void hold_mutex(void) {
    for (;;) {
        pthread_mutex_lock(&contended);
        wait_holding();
        pthread_mutex_unlock(&contended);
        usleep(3000);
    }
}

static void mutex(void) {
    start("holder", hold_mutex);
    for (;;) {
        wait_mutex();
        pthread_mutex_unlock(&contended);
        usleep(7000);
    }
}

static void deadlock_partner(void) {
    pthread_mutex_lock(&right);
    pthread_barrier_wait(&both_hold);
    wait_left();
}

static void deadlock(void) {
    pthread_barrier_init(&both_hold, NULL, 2);
    pthread_mutex_lock(&left);
    start("deadlock", deadlock_partner);
    pthread_barrier_wait(&both_hold);
    wait_right();
}

static void rwlock(void) {
    pthread_rwlock_wrlock(&shared);
    start("rwlock", wait_rwlock);
}

static void pool(void) {
    pthread_mutex_lock(&of_pool);
    for (;;)
        wait_work();
}

static void file_lock(void) {
    int holder = open("lock", O_RDWR | O_CREAT, 0600);
    locked_file = open("lock", O_RDWR);
    if (flock(holder, LOCK_EX) < 0)
        err(1, "flock");
    wait_flock();
}

static void parent(void) {
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "stopped");
        for (;;)
            raise(SIGSTOP);
    }
    wait_child();
}

/* The file is descriptor 4. */
static void frozen(void) {
    frozen_file = 4;
    wait_frozen();
}

/* Just above its stack lies the file of descriptor 4, which it never touches. */
static void stalled(void) {
    enum {
        BYTES = 1 << 20
    };
    static ucontext_t context;
    char *stack =
        mmap(NULL, 2 * (size_t)BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED ||
        mmap(stack + BYTES, BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, 4, 0) == MAP_FAILED ||
        getcontext(&context) < 0)
        err(1, "cannot map a stack");
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES};
    makecontext(&context, wait_long, 0);
    setcontext(&context);
}

static void busy(void) {
    for (;;)
        wait_cpu();
}

static void mixed(void) {
    for (;;) {
        wait_cpu();
        wait_rest();
    }
}

typedef struct {
    const char *name;
    void (*run)(void);
} Scene;

static void *run_scene(void *data) {
    Scene scene = *(Scene *)data;
    free(data);
    prctl(PR_SET_NAME, scene.name);
    scene.run();
    return NULL;
}

static void start(const char *name, void (*scene)(void)) {
    pthread_t thread;
    Scene *own = malloc(sizeof *own);
    if (!own)
        err(1, "malloc");
    *own = (Scene){name, scene};
    if (pthread_create(&thread, NULL, run_scene, own) != 0)
        errx(1, "cannot start a thread");
}

int main(int argc, char **argv) {
    static const Scene scenes[] = {
        {"sleeps", sleeps},     {"brief", brief},    {"long", wait_long},  {"mutex", mutex},
        {"deadlock", deadlock}, {"rwlock", rwlock},  {"pool", pool},       {"flock", file_lock},
        {"pipe", wait_pipe},    {"poll", wait_poll}, {"parent", parent},   {"frozen", frozen},
        {"busy", busy},         {"mixed", mixed},    {"stalled", stalled},
    };
    if (argc < 3 || pipe(empty_pipe) < 0)
        errx(2, "usage: waiter MILLISECONDS SCENE...");
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (int i = 2; i < argc; i++)
        for (size_t j = 0; j < sizeof scenes / sizeof *scenes; j++)
            if (strcmp(argv[i], scenes[j].name) == 0)
                start(scenes[j].name, scenes[j].run);
    puts("ready");
    fflush(stdout);
    int ms = (int)strtol(argv[1], NULL, 10);
    poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, ms == 0, ms ? ms : -1);

    int64_t end_ns = clock_ns(CLOCK_MONOTONIC);
    printf("all %" PRId64 "\n", end_ns - start_ns);
    for (int i = 0; i < n_waits; i++) {
        int64_t since_ns = waits[i]->since_ns;
        printf("%s %" PRId64 "\n", waits[i]->name,
               waits[i]->ns + (since_ns ? end_ns - since_ns : 0));
    }
    fflush(stdout);
    _exit(0);
}
