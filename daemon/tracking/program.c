#include "daemon/tracking/program.h"

#include "daemon/tracking/mapped_code.h"
#include "lib/format/command.h"

#define LINKED_PROGRAMS_MAX (512 * 1024)
/* Past the first, farther ancestors have only their brief form. Past the second they are left out.
 */
#define ANCESTOR_LINE_BYTES_MAX 3072
#define ANCESTOR_BYTES_MAX 7680

static size_t excess_bytes, n_programs;

void program_set_path(Program *program, const char *path) {
    program->path = path ? g_ref_string_new_intern(path) : NULL;
    excess_bytes += path_excess_bytes(path);
}

Program *program_new(const char *path) {
    Program *program = g_rc_box_new0(Program);
    program_set_path(program, path);
    n_programs++;
    return program;
}

static Program *program_like(Program *model) {
    Program *program = program_new(NULL);
    program->path = model->path ? g_ref_string_acquire(model->path) : NULL;
    excess_bytes += path_excess_bytes(program->path);
    program->forked_from = g_rc_box_acquire(program_origin(model));
    return program;
}

Program *program_fork(Program *parent) {
    if (!parent->path)
        return g_rc_box_acquire(parent);
    Program *program = program_like(parent);
    program_set_parent(program, parent);
    return program;
}

Program *program_copy(Program *program) {
    Program *copy = program_like(program);
    copy->parent = program->parent ? g_rc_box_acquire(program->parent) : NULL;
    copy->is_cut_off = program->is_cut_off;
    copy->tries = program->tries;
    return copy;
}

void program_set_parent(Program *program, Program *parent) {
    if (program->parent || !parent)
        return;
    unsigned n = 0;
    for (const Program *ancestor = parent; ancestor; ancestor = ancestor->parent, n++)
        if (ancestor == program || ancestor->forked_from == program)
            return;
    /* Such a fork still holds all the ancestors, through its origin. */
    bool holds_more = parent->is_cut_off && parent->forked_from;
    if (n < ANCESTORS_MAX && !holds_more && n_programs < LINKED_PROGRAMS_MAX) {
        program->parent = g_rc_box_acquire(parent);
        return;
    }
    program->is_cut_off = true;
    program->parent = program_new(parent->path);
    program_set_command(program->parent, program_origin(parent)->command, 0);
}

void program_set_command(Program *program, const char *command, uint64_t read_ns) {
    program = program_origin(program);
    excess_bytes += path_excess_bytes(command) - path_excess_bytes(program->command);
    g_clear_pointer(&program->command, g_ref_string_release);
    program->command = command ? g_ref_string_new_intern(command) : NULL;
    program->command_ns = read_ns;
    program->command_is_partial = false;
}

void program_list_ancestors(const Program *program, GString *out) {
    Program *ancestor = program->parent;
    for (unsigned n = 0; ancestor && n < ANCESTORS_MAX && out->len < ANCESTOR_BYTES_MAX;
         ancestor = ancestor->parent, n++) {
        if (n > 0)
            g_string_append_c(out, COMMAND_SEPARATOR);
        const char *command = program_origin(ancestor)->command;
        const char *slash = ancestor->path ? strrchr(ancestor->path, '/') : NULL;
        if (!command)
            command = slash ? slash + 1 : ancestor->path ?: "";
        const char ends[] = {COMMAND_SEPARATOR,
                             out->len < ANCESTOR_LINE_BYTES_MAX ? '\0' : COMMAND_LINE_MARK, '\0'};
        g_string_append_len(out, command, (gssize)strcspn(command, ends));
    }
}

static void program_clear(void *data) {
    Program *program = data;
    program_unref(program->forked_from);
    program_unref(program->parent);
    n_programs--;
    excess_bytes -= path_excess_bytes(program->path) + path_excess_bytes(program->command);
    g_clear_pointer(&program->path, g_ref_string_release);
    g_clear_pointer(&program->command, g_ref_string_release);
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
