/* The input is an archive. It is checked, merged with a sound one of the same slices, and written
 * again; and what is written is read. */
#include <sys/stat.h>

#include "lib/archiving/archiving.h"
#include "lib/lines/line_set.h"
#include "lib/store/archive_writer.h"
#include "lib/store/check.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/scripted_store.h"

#define COUNTS                                           \
    "wait t app f 10000 ran=0 from=app:g+1,lib:0x10\n"   \
    "wait u lib 0x20 2500 state=lock n=1 from=app:g+2\n" \
    "count t app f+1 3 from=app:g+1,lib:0x10\n"          \
    "count t app g 2 from=h:3,app:f,i:9i\n"              \
    "count u lib 0x20 4 from=app:g+2\n"

static const char script[] =
    "event cpu-clock running=50\n"
    "task t pid=1 app=/app cgroup=/system.slice/a.service\n"
    "task u pid=2 app=/other\n"
    "image app path=/app\n"
    "image lib kind=unverified path=/lib\n"
    "symbol app f 0x401000 0x10\n"
    "symbol app g 0x401010 0x10\n"
    "function h file=/a.py line=1\n"
    "function i language=java\n"
    "waits on\n"
    "slice 2026-03-01T10:00:00Z stacks=1\n" COUNTS "thin\n"
    "slice 2026-03-01T12:00:00Z stacks=1\n" COUNTS "slice 2026-03-01T12:00:10Z stacks=1\n" COUNTS;

static char *store, *sound, *input, *output;

static Query query_of(const char *const *stores, Keys keys, StackDetail stacks) {
    return (Query){
        {.stores = stores, .range = {TIME_EARLIEST, TIME_LATEST}}, .keys = keys, .stacks = stacks};
}

static bool write_archive(const Query *query, const char *path) {
    g_autoptr(Profile) profile = query_run(query, NULL);
    g_autoptr(FILE) out = fopen(path, "we");
    ArchiveTotals totals;
    return profile && archive_write(query, profile, &(ArchiveOptions){0}, out, &totals, NULL);
}

static void seed_with(const char *path) {
    g_autofree char *bytes = NULL;
    size_t size;
    require(g_file_get_contents(path, &bytes, &size, NULL));
    fuzz_seed(bytes, size);
}

static void seed_selection(Selector selector, const char *pattern, const char *path) {
    const char *const stores[] = {store, NULL}, *const patterns[] = {pattern, NULL};
    Query query = query_of(stores, (Keys)KEYS(KEY_IMAGE), FRAMES_NONE);
    query.selection.patterns[selector] = patterns;
    require(write_archive(&query, path));
    seed_with(path);
}

/* A scripted image has no lines and no binary. */
static void seed_pieces(void) {
    g_autoptr(FILE) out = fopen(input, "we");
    g_autoptr(ArchiveWriter) writer = archive_writer_new(out);
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_autoptr(LineSet) lines = line_set_new();
    const char *name = line_set_intern(lines, "f");
    line_set_add(lines, 0x401001,
                 (SourceLine[]){{name, 1, 1, name, 2, true}, {name, 2, 1, name, 0, false}}, 2);
    auto_fd int binary_fd = fuzz_file("\177ELF\2\1\1", 8);
    require(futimens(binary_fd, (struct timespec[]){{1, 0}, {1, 0}}) ==
            0); /* it goes in the seed */
    ImagePieces pieces = {image_id_derive(IMAGE_FILE, "app", 3), index, true, lines, binary_fd};
    require(archive_writer_add_image(writer, &pieces, NULL));
    archive_writer_finish(writer);
    fflush(out);
    seed_with(input);
}

void fuzz_prepare(void) {
    store = g_build_filename(fuzz_folder, "store", NULL);
    sound = g_build_filename(fuzz_folder, "sound", NULL);
    input = g_build_filename(fuzz_folder, "input", NULL);
    output = g_build_filename(fuzz_folder, "output", NULL);
    require(scripted_store_write(store, script, NULL));
    seed_selection(SELECT_IMAGE, "app", sound);
    seed_selection(SELECT_HOST, "*", input);
    seed_selection(SELECT_SYMBOL, "f", input);
    seed_pieces();
    Query waits = query_of((const char *[]){store, NULL}, (Keys)KEYS(KEY_IMAGE), FRAMES_NONE);
    waits.selection.samples = SAMPLES_OF_WAITS;
    require(write_archive(&waits, input));
    seed_with(input);
}

void fuzz_one(const uint8_t *data, size_t size) {
    fuzz_replace("input", data, size);
    g_auto(CheckResult) result = {0};
    if (!store_check(input, &result, NULL))
        return;
    const char *const both[] = {input, sound, NULL}, *const written[] = {output, NULL};
    Query by_time = query_of(both, (Keys)KEYS(KEY_TIME, KEY_APP), FRAMES_NONE);
    profile_free(query_run(&by_time, NULL));
    Query by_function = query_of(both, (Keys)KEYS(KEY_FUNCTION, KEY_LINE, KEY_SYMBOL), FRAMES_NONE);
    by_function.selection.patterns[SELECT_FUNCTION] = (const char *const[]){"[fh]", NULL};
    profile_free(query_run(&by_function, NULL));
    Query waits = query_of(both, (Keys)KEYS(KEY_STATE, KEY_SYMBOL), FRAMES_REAL);
    waits.selection.samples = SAMPLES_OF_WAITS;
    waits.waits.idle = IDLE_HIDDEN;
    profile_free(query_run(&waits, NULL));
    Query by_line =
        query_of(both, (Keys)KEYS(KEY_SYMBOL, KEY_LINE, KEY_THREAD, KEY_UNIT), FRAMES_INLINED);
    if (!write_archive(&by_line, output))
        return;
    by_line.selection.stores = written;
    profile_free(query_run(&by_line, NULL));
}
