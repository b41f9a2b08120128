#include "tests/simulation/kernel/crowd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>

#include "lib/base/files.h"
#include "tests/simulation/kernel/code.h"
#include "tests/simulation/kernel/host.h"
#include "tests/simulation/kernel/tasks.h"
#include "tests/simulation/kernel/turns.h"

#define FIRST_TID 100000
#define FILES_PER_PROGRAM 4 /* itself, and libraries that it is sure to have */
#define MAPPED_FILES 12
#define PROGRAM_ADDRESS 0x400000
#define LIBRARY_ADDRESS UINT64_C(0x7f0000000000)
#define LIBRARY_ROOM (UINT64_C(1) << 32)
#define CGROUPS 100
#define STEPS_PER_RUN 4 /* on average, before a CPU goes to another thread */
#define SITES_PER_FUNCTION 16
#define KERNEL_PERCENT 15
#define KERNEL_DEPTH 6
#define USUAL_CALL_PERCENT 95
#define SITES_PER_CALL_SITE 16

typedef struct {
    const Code *code[MAPPED_FILES];
    uint64_t bases[MAPPED_FILES];
    uint32_t files[MAPPED_FILES];
} Layout;

typedef struct {
    Running running;
    guint layout;
} Member;

static GArray *layouts, *members;
static const Member *on_cpu[MACHINE_CPUS_MAX];

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93) + 1;
    value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ value >> 32;
}

static uint64_t chance(void) {
    static uint64_t n;
    return mix(++n);
}

static double fraction_of(uint64_t bits) {
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* A rank below `n`, where rank r is as likely as 1 / (r + 1). */
static uint32_t zipf(uint64_t bits, uint32_t n) {
    return MIN((uint32_t)exp2f((float)fraction_of(bits) * log2f((float)n + 1)) - 1, n - 1);
}

/* Neighbours in rank lie together, as a loop's instructions do, and those runs lie all over. */
static uint32_t scatter(uint32_t rank, uint64_t seed, uint32_t n) {
    uint32_t run = (mix(seed << 32 | rank / SITES_PER_FUNCTION) >> 32) * n >> 32;
    uint32_t place = run + rank % SITES_PER_FUNCTION;
    return place < n ? place : place % n;
}

static const Site *site_at(const Layout *layout, unsigned slot, uint32_t rank) {
    const Code *code = layout->code[slot];
    return &code->sites[scatter(rank, layout->files[slot], code->n_sites)];
}

static uint64_t kernel_place(uint64_t bits) {
    uint32_t n = host_text_bytes() / 16;
    return host_address("_text") + (uint64_t)scatter(zipf(bits, n), 0, n - 1) * 16;
}

/* Which of its callees a function is in: as a rule the usual one. */
static uint64_t branch(void) {
    uint64_t bits = chance();
    return bits % 100 < USUAL_CALL_PERCENT ? 0 : 1 + zipf(bits, 8);
}

/* A walk down the program's call graph, which is a hash of the caller and the branch taken. */
static uint64_t walk_calls(const Layout *layout, Stack *stack) {
    const Site *sites[STACK_DEPTH_MAX];
    uint64_t bases[STACK_DEPTH_MAX], node = mix(layout->files[0]);
    size_t at = STACK_DEPTH_MAX;
    unsigned slot = 0;
    for (bool deeper = true; deeper;) {
        size_t depth = STACK_DEPTH_MAX - --at;
        deeper = at > 0 && (depth < 8 || node % 24 != 0);
        uint32_t rank = zipf(mix(node), layout->code[slot]->n_sites / SITES_PER_CALL_SITE + 1);
        /* A caller is at a call, but the sample falls anywhere in its function. */
        rank = rank * SITES_PER_FUNCTION + (deeper ? 0 : zipf(chance(), SITES_PER_FUNCTION));
        sites[at] = site_at(layout, slot, rank);
        bases[at] = layout->bases[slot];
        node = mix(node + (depth < 4 ? 0 : branch()));
        if (depth >= 4 && (node >> 8) % 6 == 0)
            slot = zipf(node, MAPPED_FILES);
    }
    code_lay_out_stack(sites + at, bases + at, STACK_DEPTH_MAX - at, stack);
    return bases[at] + sites[at]->offset;
}

uint64_t crowd_sample(int cpu, Stack *stack) {
    const Layout *layout = &g_array_index(layouts, Layout, on_cpu[cpu]->layout);
    uint64_t bits = chance();
    bool in_kernel = bits % 100 < KERNEL_PERCENT;
    if (!stack) {
        unsigned slot = MIN(zipf(bits, MAPPED_FILES), zipf(chance(), MAPPED_FILES));
        return in_kernel
                   ? kernel_place(bits)
                   : layout->bases[slot] +
                         site_at(layout, slot, zipf(chance(), layout->code[slot]->n_sites))->offset;
    }
    *stack = (Stack){.n_kernel = in_kernel ? KERNEL_DEPTH : 0};
    uint64_t address = walk_calls(layout, stack), node = 0;
    for (size_t i = stack->n_kernel; i > 0; i--) {
        node = mix(node + (i == 1 ? zipf(bits, 64) : branch()));
        address = stack->kernel[i - 1] = kernel_place(node) + 1;
    }
    return address;
}

/* The busiest quarter of the threads gets half of the time. */
const Running *crowd_schedule(int cpu) {
    if (!members)
        die("there is no crowd");
    if (!on_cpu[cpu] || chance() % STEPS_PER_RUN == 0) {
        double rank = pow(fraction_of(chance()), 2) * members->len;
        on_cpu[cpu] = &g_array_index(members, Member, (guint)rank * UINT64_C(7919) % members->len);
    }
    return &on_cpu[cpu]->running;
}

/* As if the script had that line, with `last` as one more word unless it is NULL. */
static G_GNUC_PRINTF(2, 3) void act(const char *last, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(GStrv) words = g_strsplit(text, " ", 0);
    guint n = g_strv_length(words);
    words = g_renew(char *, words, n + 2);
    words[n] = g_strdup(last);
    words[n + 1] = NULL;
    const Command *command = task_commands;
    while (!g_str_equal(command->name, words[0]))
        command++;
    command->run(&(Line){words + 1, g_strv_length(words) - 1, 0});
    turn_give_if_wanted();
}

static void add_member(pid_t tid) {
    g_autofree char *text = g_strdup_printf("%d", tid);
    g_array_append_vals(members, &(Member){tasks_running(text), layouts->len - 1}, 1);
}

/* Files are dealt out in turn. The second of all is in every process, as the C library is. */
static uint32_t file_of(uint32_t program, unsigned slot, uint32_t n_programs) {
    uint32_t first = program * FILES_PER_PROGRAM;
    if (slot < 2)
        return slot == 0 ? first : 1;
    if (slot <= FILES_PER_PROGRAM)
        return first + slot - 1;
    uint64_t bits = mix(program * MAPPED_FILES + slot);
    return zipf(bits, n_programs) * FILES_PER_PROGRAM + 1 + bits % (FILES_PER_PROGRAM - 1);
}

static void add_process(char **paths, uint32_t n_programs) {
    uint32_t number = layouts->len;
    uint32_t program = number < n_programs ? number : zipf(chance(), n_programs);
    pid_t pid = FIRST_TID + (pid_t)members->len;
    act(NULL, "fork 1 %d", pid);
    act(NULL, "cgroup %d /service-%u", pid, program % CGROUPS);
    Layout layout;
    for (unsigned slot = 0; slot < MAPPED_FILES; slot++) {
        layout.files[slot] = file_of(program, slot, n_programs);
        const char *path = paths[layout.files[slot]];
        layout.code[slot] = code_of(path);
        layout.bases[slot] = slot == 0
                                 ? PROGRAM_ADDRESS
                                 : LIBRARY_ADDRESS + slot * LIBRARY_ROOM + (chance() % 65536 << 12);
        if (slot == 0)
            act(path, "exec %d", pid);
        else
            act(path, "map %d %" PRIu64, pid, layout.bases[slot]);
    }
    g_array_append_val(layouts, layout);
    add_member(pid);
    for (pid_t tid = pid + 1; number % 10 == 0 && tid <= pid + 10; tid++) {
        act(NULL, "thread %d %d", pid, tid);
        add_member(tid);
    }
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void run_crowd(Line *line) {
    const char *folder = line_word(line, 1);
    g_autoptr(GPtrArray) paths = folder_list(AT_FDCWD, folder, NULL);
    if (members || !paths || paths->len < FILES_PER_PROGRAM)
        die("there is one crowd, with a folder of %d files or more", FILES_PER_PROGRAM);
    g_ptr_array_sort(paths, compare_names);
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *name = paths->pdata[i];
        paths->pdata[i] = g_build_filename(folder, name, NULL);
    }
    layouts = g_array_new(FALSE, FALSE, sizeof(Layout));
    members = g_array_new(FALSE, FALSE, sizeof(Member));
    for (uint64_t n = MAX(number_of(line_word(line, 0)), 1); n > 0; n--)
        add_process((char **)paths->pdata, paths->len / FILES_PER_PROGRAM);
}

const Command crowd_commands[] = {{"crowd", run_crowd}, {NULL, NULL}};
