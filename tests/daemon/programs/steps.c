/* steps STEP...: does in turn the things that a process can do to a profiler. The table at the end
 * lists the steps. */
#include <dlfcn.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "burn.h"

#define HUGE_PAGE ((size_t)2 << 20)

extern char __executable_start[], etext[];

static void *run(void *steps);

static void need(int holds, const char *what) {
    if (!holds)
        err(1, "%s", what);
}

static void reap(pid_t child) {
    int status;
    need(child > 0 && waitpid(child, &status, 0) == child && status == 0, "child");
}

OWN_FUNCTION static void first(char **args) {
    BURN(number(args[0]));
}

OWN_FUNCTION static void second(char **args) {
    BURN(number(args[0]) + 1); /* differs, or the compiler would fold the two into one */
}

static void at_gate(char **args) {
    gate(args[0]);
}

static void load(char **args) {
    need(dlopen(args[0], RTLD_NOW) != NULL, args[0]);
}

static void call(char **args) {
    void *library = dlopen(args[0], RTLD_NOW);
    void (*function)(long) = library ? (void (*)(long))dlsym(library, args[1]) : NULL;
    if (!function)
        errx(1, "%s", dlerror());
    function(number(args[2]));
    dlclose(library);
}

static void spawn(char **args) {
    for (long i = number(args[0]); i > 0; i--) {
        pid_t child;
        char *command[] = {args[1], args[2], NULL};
        need(posix_spawn(&child, args[1], NULL, NULL, command, environ) == 0, args[1]);
        reap(child);
    }
}

static void storm(char **args) {
    for (long i = number(args[0]); i > 0; i--) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        reap(child);
    }
}

static void orphan(char **args) {
    (void)args;
    pid_t parent = getpid();
    if (fork() != 0)
        _exit(0);
    while (getppid() == parent)
        usleep(1000);
}

static void in_vfork(char **args) {
    pid_t child = vfork(); /* NOLINT: vfork is what is tested */
    if (child == 0) {
        second(args); /* NOLINT */
        _exit(0);
    }
    reap(child);
}

static void as_pid(char **args) {
    pid_t pid = (pid_t)number(args[0]);
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    pid_t child = (pid_t)syscall(SYS_clone3, &how, sizeof how);
    if (child == 0)
        return;
    reap(child);
    exit(0);
}

static void execute(char **args) {
    execv(args[0], args);
    err(1, "%s", args[0]);
}

static void rename_thread(char **args) {
    prctl(PR_SET_NAME, args[0]);
}

static pthread_t start_thread(char **steps) {
    pthread_t thread;
    need(pthread_create(&thread, NULL, run, steps) == 0, "pthread_create");
    return thread;
}

static void in_thread(char **args) {
    pthread_join(start_thread(args), NULL);
    exit(0);
}

static void leave_main(char **args) {
    start_thread(args);
    syscall(SYS_exit, 0);
}

static void move_to_cpu(char **args) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(number(args[0]), &cpus);
    need(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
}

static void read_clock(char **args) {
    struct timespec time;
    FOR_CPU_MS(number(args[0]))
    for (int i = 0; i < 10000; i++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
}

static void read_random(char **args) {
    static char buffer[1 << 16];
    int fd = open("/dev/urandom", O_RDONLY);
    FOR_CPU_MS(number(args[0]))
    need(read(fd, buffer, sizeof buffer) > 0, "/dev/urandom");
    close(fd);
}

OWN_FUNCTION static void fault(char **args) {
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    need(page != MAP_FAILED, "mmap");
    for (long i = number(args[0]); i > 0; i--) {
        *(volatile char *)page = 1;
        madvise(page, 1, MADV_DONTNEED);
    }
}

/* As the libraries do that move a program's text to huge pages. */
static void remap_text(char **args) {
    (void)args;
    size_t page = (size_t)getpagesize();
    size_t size = ((size_t)(etext - __executable_start) + page - 1) / page * page;
    char *room =
        mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    need(room != MAP_FAILED, "mmap");
    char *copy = room + -(uintptr_t)room % HUGE_PAGE;
    madvise(copy, HUGE_PAGE, MADV_HUGEPAGE);
    memcpy(copy, __executable_start, size);
    need(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0, "mprotect");
    need(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, __executable_start) != MAP_FAILED,
         "mremap");
}

static void from_memfd(char **args) {
    char buffer[4096];
    int in = open(args[0], O_RDONLY | O_CLOEXEC), out = memfd_create("program", MFD_CLOEXEC);
    for (ssize_t n; (n = read(in, buffer, sizeof buffer)) > 0;)
        need(write(out, buffer, (size_t)n) == n, "write");
    fexecve(out, args, environ);
    err(1, "%s", args[0]);
}

static const struct {
    const char *name;
    int n_args;
    void (*run)(char **args);
} STEPS[] = {
    {"first", 1, first},           /* MS */
    {"second", 1, second},         /* MS */
    {"clock", 1, read_clock},      /* MS in the vDSO */
    {"random", 1, read_random},    /* MS in the kernel */
    {"fault", 1, fault},           /* COUNT page faults */
    {"load", 1, load},             /* LIBRARY, for good */
    {"call", 3, call},             /* LIBRARY FUNCTION MS, between dlopen and dlclose */
    {"spawn", 3, spawn},           /* COUNT PROGRAM ARGUMENT */
    {"storm", 1, storm},           /* COUNT children that exit at once */
    {"vfork", 1, in_vfork},        /* MS in `second`, in the child */
    {"gate", 1, at_gate},          /* FILE */
    {"rename", 1, rename_thread},  /* NAME */
    {"cpu", 1, move_to_cpu},       /* NUMBER */
    {"remap", 0, remap_text},      /* the text becomes anonymous */
    {"orphan", 0, orphan},         /* a child goes on, and its parent exits */
    {"pid", 1, as_pid},            /* NUMBER: a child with that pid goes on */
    {"thread", 0, in_thread},      /* a new thread goes on */
    {"leave-main", 0, leave_main}, /* the same, and the main thread exits */
    {"exec", 0, execute},          /* PROGRAM ARGUMENT... */
    {"memfd", 0, from_memfd},      /* the same, from a copy in memory */
};

static void *run(void *steps) {
    for (char **word = steps; *word;) {
        size_t i = 0;
        while (strcmp(STEPS[i].name, *word) != 0)
            if (++i == sizeof STEPS / sizeof *STEPS)
                errx(2, "there is no step '%s'", *word);
        STEPS[i].run(word + 1);
        word += 1 + STEPS[i].n_args;
    }
    exit(0);
}

int main(int argc, char **argv) {
    (void)argc;
    run(argv + 1);
}
