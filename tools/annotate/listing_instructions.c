/* Counts beside instructions, with or without their source lines between them. */
#include <inttypes.h>

#include "tools/analysis/instructions.h"
#include "tools/annotate/listing.h"

typedef struct {
    const Listing *listing;
    const Subject *subject;
    bool with_source;
    uint32_t deepest; /* of the loops that are shown */
    SourceLine line;  /* the latest that was written */
} Page;

typedef struct {
    bool is_hot, is_shown, is_target;
} Marks;

static uint32_t depth_at(const Page *page, uint64_t address) {
    const Loop *loop = subject_loop(page->subject, address);
    return loop ? loop->depth : 0;
}

static void write_source_line(Page *page, uint64_t address) {
    SourceLine line = page->with_source ? subject_line(page->subject, address) : (SourceLine){0};
    if (!line.file || (line.file == page->line.file && line.line == page->line.line))
        return;
    page->line = line;
    const SourceFile *file = listing_source(page->listing, page->subject, line);
    g_autofree char *text = listing_expand(source_line(file, line.line));
    g_autofree char *name = g_path_get_basename(file->path);
    listing_remark(page->listing, NULL, "%s:%u  %s", name, line.line, g_strchug(text));
}

static void write_instruction(Page *page, const Instruction *instruction, const Amount *amounts,
                              bool is_target) {
    write_source_line(page, instruction->address);
    g_autofree char *text = listing_expand(instruction->text ?: "");
    g_autofree char *bars = listing_bars(depth_at(page, instruction->address), page->deepest);
    listing_line(page->listing, amounts, "%10" PRIx64 "%c %s%s", instruction->address,
                 is_target ? '>' : ' ', bars, text);
}

/* With no function to start from, only a sampled address is known to start an instruction. */
static void write_lone_row(Page *page, const Row *row) {
    if (!row->place.has_address) {
        listing_remark(page->listing, row->amounts, "(no address is known)");
        return;
    }
    g_autoptr(Instructions) one = instructions_new();
    if (!page->subject->no_text)
        instructions_decode(one, page->subject->code, row->place.address, 1, true);
    Instruction bare = {.address = row->place.address};
    write_instruction(page, one->all->len ? instruction_at(one, 0) : &bare, row->amounts, false);
}

static void mark(const Instructions *instructions, Marks *marks, uint64_t context) {
    guint n = instructions->all->len;
    uint64_t shown = 0;
    for (guint i = 0; i < n; i++) {
        const Instruction *instruction = instruction_at(instructions, i);
        int target = instruction_jumps(instruction)
                         ? instructions_find(instructions, instruction->target)
                         : -1;
        if (target >= 0)
            marks[target].is_target = true;
        if (marks[i].is_hot)
            for (shown = MAX(shown, i - MIN(i, context)); shown < MIN(n, i + context + 1); shown++)
                marks[shown].is_shown = true;
    }
}

void listing_write_instructions(const Listing *listing, const Subject *subject,
                                const Routine *routine, bool with_source) {
    Page page = {.listing = listing, .subject = subject, .with_source = with_source};
    g_autoptr(Instructions) instructions = instructions_new();
    if (routine->function && !subject->no_text)
        instructions_decode(instructions, subject->code, routine->function->address,
                            routine->function->size, true);
    size_t n = instructions->all->len, n_events = listing->profile->events->len;
    g_autofree Amount *amounts = g_new0(Amount, n * n_events + 1);
    g_autofree Marks *marks = g_new0(Marks, n + 1);
    g_autoptr(GPtrArray) strays = g_ptr_array_new();
    for (guint i = 0; i < routine->rows->len; i++) {
        Row *row = routine->rows->pdata[i];
        int found = instructions_find(instructions, row->place.address);
        if (found < 0) {
            g_ptr_array_add(strays, row);
            continue;
        }
        amounts_add(&amounts[found * n_events], row->amounts, n_events);
        marks[found].is_hot = true;
    }
    mark(instructions, marks, listing->context);
    for (size_t i = 0; i < n; i++)
        if (marks[i].is_shown)
            page.deepest =
                MAX(page.deepest, depth_at(&page, instruction_at(instructions, i)->address));

    g_ptr_array_unref(listing_write_loops(listing, subject, routine->rows, NULL));
    for (size_t i = 0; i < n; i++)
        if (marks[i].is_shown) {
            write_instruction(&page, instruction_at(instructions, i), &amounts[i * n_events],
                              marks[i].is_target);
        } else if (i == 0 || marks[i - 1].is_shown) {
            listing_remark(listing, NULL, "%10s", "...");
            page.line = (SourceLine){0};
        }
    for (guint i = 0; i < strays->len; i++)
        write_lone_row(&page, strays->pdata[i]);
}
