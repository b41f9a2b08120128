#include "tools/analysis/loop_lines.h"

#define MOST_INLINED 128

/* From the real function inwards. */
typedef struct {
    SourceLine *at;
    size_t n;
} Frames;

static Frames frames_at(ImageNames *names, uint64_t address, SourceLine *buffer) {
    size_t n = image_names_inlined(names, address, buffer, MOST_INLINED);
    if (n == 0)
        buffer[n++] = image_names_line(names, address);
    if (!buffer[0].file || !buffer[0].line)
        return (Frames){0};
    for (size_t i = 0; i < n / 2; i++) {
        SourceLine inner = buffer[i];
        buffer[i] = buffer[n - 1 - i];
        buffer[n - 1 - i] = inner;
    }
    return (Frames){buffer, n};
}

/* Two frames are of one copy of a function if it was called from the same line. */
static size_t shared_frames(Frames a, Frames b) {
    size_t n = 1;
    while (n < MIN(a.n, b.n) && a.at[n - 1].line == b.at[n - 1].line &&
           g_strcmp0(a.at[n].function, b.at[n].function) == 0)
        n++;
    return n;
}

static void narrow_home(Frames *home, Frames jump) {
    if (home->at)
        home->n = shared_frames(*home, jump);
    else
        *home = (Frames){g_memdup2(jump.at, jump.n * sizeof(SourceLine)), jump.n};
}

static void add_line(Loop *loop, Frames home, Frames frames) {
    if (!home.at || shared_frames(home, frames) < home.n)
        return;
    SourceLine line = frames.at[home.n - 1];
    if (!line.file || !line.line || line.file != home.at[home.n - 1].file)
        return;
    loop->first_line = loop->file ? MIN(loop->first_line, line.line) : line.line;
    loop->last_line = MAX(loop->last_line, line.line);
    loop->file = line.file;
}

static size_t parent_of(const Loop *loops, size_t number) {
    return loops[number].parent ? loops[number].parent - loops : 0;
}

void loops_find_lines(Loop *loops, size_t n_loops, const Instructions *instructions,
                      const uint32_t *innermost, ImageNames *names) {
    g_autofree Frames *homes = g_new0(Frames, n_loops);
    SourceLine buffer[MOST_INLINED];
    for (int pass = 0; pass < 2; pass++)
        for (guint i = 0; i < instructions->all->len; i++) {
            const Instruction *instruction = instruction_at(instructions, i);
            bool jumps = instruction_jumps(instruction) || instruction->flow == FLOW_COMPUTED;
            if (!innermost[i] || (pass == 0 ? !jumps : instruction->flow == FLOW_PADDING))
                continue;
            Frames frames = frames_at(names, instruction->address, buffer);
            for (size_t loop = innermost[i]; loop && frames.at; loop = parent_of(loops, loop))
                if (pass == 0)
                    narrow_home(&homes[loop], frames);
                else
                    add_line(&loops[loop], homes[loop], frames);
        }
    for (size_t i = 0; i < n_loops; i++)
        g_free(homes[i].at);
}
