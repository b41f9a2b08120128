/* threads crowd TOTAL ACTIVE: that many threads, of which the active ones wake ten times a second,
 * and the rest wait for work for good. It prints a line once they all exist.
 *
 * threads switch START STEP_SECONDS STEPS: two threads on one CPU hand a byte back and forth. It
 * prints the rounds, of two context switches each, that ended in each step. START is on the
 * monotonic clock. */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define STACK_BYTES (64 << 10)

static int there[2], back[2];

static void *await_work(void *data) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (pthread_cond_wait(&work, &lock) == 0)
        continue;
    return data;
}

static void *keep_waking(void *data) {
    while (usleep(100000) == 0)
        continue;
    return data;
}

static void *echo(void *data) {
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        continue;
    return data;
}

/* Guard pages would take two mappings for each thread, and a process may have 65,530. */
static void start(void *(*run)(void *data)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setguardsize(&attributes, 0);
    if (pthread_create(&thread, &attributes, run, NULL) != 0)
        errx(1, "cannot start a thread; see kernel.pid_max, kernel.threads-max and pids.max");
    pthread_attr_destroy(&attributes);
}

static void count_rounds(double start_seconds, double step_seconds, long n_steps) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) < 0 || pipe(there) < 0 || pipe(back) < 0)
        err(1, "cannot set up");
    start(echo);
    for (long step = -1, rounds = 0; step < n_steps; rounds++) {
        char byte = 0;
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            err(1, "cannot pass a byte");
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        double seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9 - start_seconds;
        for (; seconds >= (double)(step + 1) * step_seconds && step < n_steps; step++, rounds = 0)
            if (step >= 0)
                printf("%ld\n", rounds);
    }
}

int main(int argc, char **argv) {
    if (argc == 5 && strcmp(argv[1], "switch") == 0) {
        count_rounds(strtod(argv[2], NULL), strtod(argv[3], NULL), strtol(argv[4], NULL, 10));
        return 0;
    }
    if (argc != 4 || strcmp(argv[1], "crowd") != 0)
        errx(2, "usage: threads crowd TOTAL ACTIVE, or threads switch START STEP_SECONDS STEPS");
    for (long i = 1; i < strtol(argv[2], NULL, 10); i++)
        start(i <= strtol(argv[3], NULL, 10) ? keep_waking : await_work);
    puts("ready");
    fflush(stdout);
    await_work(NULL);
    return 1;
}
