#include "daemon/tracking/program.h"

#include "daemon/tracking/mapped_code.h"

static size_t excess_bytes;

void program_set_path(Program *program, const char *path) {
    program->path = path ? g_ref_string_new_intern(path) : NULL;
    excess_bytes += path_excess_bytes(path);
}

Program *program_new(const char *path) {
    Program *program = g_rc_box_new0(Program);
    program_set_path(program, path);
    return program;
}

Program *program_fork(Program *parent) {
    if (!parent->path)
        return g_rc_box_acquire(parent);
    Program *program = g_rc_box_new0(Program);
    program->path = g_ref_string_acquire(parent->path);
    excess_bytes += path_excess_bytes(program->path);
    program->forked_from = g_rc_box_acquire(program_origin(parent));
    return program;
}

static void program_clear(void *data) {
    Program *program = data;
    program_unref(program->forked_from);
    excess_bytes -= path_excess_bytes(program->path);
    g_clear_pointer(&program->path, g_ref_string_release);
    g_clear_pointer(&program->job, g_ref_string_release);
    g_clear_pointer(&program->rank, g_ref_string_release);
}

void program_unref(Program *program) {
    if (program)
        g_rc_box_release_full(program, program_clear);
}

size_t programs_excess_bytes(void) {
    return excess_bytes;
}
