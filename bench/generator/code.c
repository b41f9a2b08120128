#include "bench/generator/code.h"

#include "bench/generator/draws.h"
#include "lib/store/image_quota.h"
#include "lib/store/images.h"

#define COMMON_LIBRARIES 3 /* every program has these, as it has libc */
#define OWN_LIBRARIES 9    /* and so many of the others */
#define FUNCTION_BYTES 512
#define INSTRUCTIONS 128
#define CALL_SITES 4
#define SCRIPT_FUNCTIONS 8192 /* of a program that has a runtime */
#define HOT_CONTEXTS 60.0F    /* about where the tail starts */
#define TAIL 0.45F            /* the share of samples past rank r falls as r to the minus this */
#define TRUNK_CONTEXTS 256    /* have long chains of callers, and the others branch off them */
#define RANK_BITS 24
#define MEMO_BITS 17

/* Images are the kernel, then the programs, then the libraries. */
typedef struct {
    uint32_t image, number;
} NativeFunction;

typedef struct {
    uint64_t context; /* with the record's number */
    uint32_t frame;
} Memo;

struct Code {
    uint32_t n_programs, n_libraries;
    uint64_t n_records;

    /* Of the record that is being made. Numbers are from 1, and 0 until they are added. */
    JournalRecord *record;
    uint32_t images[1 + MOST_PROGRAMS + MOST_LIBRARIES];
    Memo memos[1 << MEMO_BITS];
};

Code *code_new(uint32_t n_programs, uint32_t n_libraries) {
    Code *code = g_new0(Code, 1);
    code->n_programs = n_programs;
    code->n_libraries = n_libraries;
    return code;
}

void code_free(Code *code) {
    g_free(code);
}

void code_program_path(uint32_t program, char path[PATH_BYTES]) {
    g_snprintf(path, PATH_BYTES, "/usr/bin/program%u", program);
}

Language code_language(uint32_t program) {
    return program % 8 == 1 ? LANGUAGE_JAVA : program % 8 == 4 ? LANGUAGE_PYTHON : LANGUAGE_NATIVE;
}

void code_begin_record(Code *code, JournalRecord *record) {
    code->record = record;
    code->n_records++;
    memset(code->images, 0, sizeof code->images);
}

static uint32_t count_functions(const Code *code, uint32_t image) {
    return image == 0 ? 32768 : image <= code->n_programs ? 16384 : 2048;
}

static ImageId id_of(uint32_t image) {
    return image_id_derive(IMAGE_FILE, &image, sizeof image);
}

static uint32_t add_image(Code *code, uint32_t image) {
    if (!code->images[image]) {
        ImageId id = id_of(image);
        char path[PATH_BYTES] = "[kernel]";
        if (image > code->n_programs)
            g_snprintf(path, sizeof path, "/usr/lib/library%u.so", image - 1 - code->n_programs);
        else if (image > 0)
            code_program_path(image - 1, path);
        code->images[image] = 1 + manifest_add_image(code->record->manifest, &id,
                                                     image ? IMAGE_FILE : IMAGE_KERNEL, path);
    }
    return code->images[image] - 1;
}

static uint64_t context_of(uint32_t program, uint32_t rank) {
    return (uint64_t)program << RANK_BITS | rank;
}

static uint32_t choose_library(const Code *code, uint32_t program, uint64_t bits) {
    uint32_t slot = zipf(bits, COMMON_LIBRARIES + OWN_LIBRARIES);
    if (slot < COMMON_LIBRARIES)
        return slot;
    return COMMON_LIBRARIES +
           mix(context_of(program, slot)) % (code->n_libraries - COMMON_LIBRARIES);
}

static NativeFunction function_of(const Code *code, uint32_t program, uint32_t rank) {
    uint64_t bits = mix(context_of(program, rank) << 1);
    uint32_t image = bits >> 62 == 0 ? 0
                     : bits >> 62 == 1
                         ? 1 + code->n_programs + choose_library(code, program, bits >> 20)
                         : 1 + program;
    uint32_t n = count_functions(code, image);
    return (NativeFunction){image, steep(bits, n) * 2654435761U % n};
}

/* A fixed, random part of the rank, which is above 0. */
static uint32_t parent_of(uint32_t program, uint32_t rank) {
    float drawn = fraction(mix(context_of(program, rank) << 1 | 1));
    return (uint32_t)((float)(rank - 1) * (rank < TRUNK_CONTEXTS ? 1 - drawn / 4 : drawn / 2));
}

static Frame script_frame(Code *code, uint32_t program, uint32_t number, uint32_t site) {
    Language language = code_language(program);
    char name[48], file[64];
    g_snprintf(name, sizeof name, "Class%u.method_%x", number / 16, (unsigned)(mix(number) >> 40));
    g_snprintf(file, sizeof file, "/srv/program%u/package%u/module%u.%s", program, number / 512,
               number / 32, language == LANGUAGE_JAVA ? "java" : "py");
    RuntimeFunction function = {language, name, file, 1 + number % 32 * 20};
    uint32_t added = function_table_add(stack_tree_functions(code->record->stacks), &function);
    return frame_of_function(added, function.first_line + 1 + 3 * site, false);
}

/* The frame that calls a context. With a runtime, the program's own callers are its functions. */
static uint32_t add_callers(Code *code, uint32_t program, uint32_t rank) {
    if (rank == 0)
        return 0;
    uint64_t context = context_of(program, rank), key = code->n_records << 32 | context;
    uint64_t bits = mix(context << 1 | 1);
    Memo *memo = &code->memos[bits >> (64 - MEMO_BITS)];
    if (memo->context == key)
        return memo->frame;
    uint32_t parent = parent_of(program, rank), site = (bits >> 20) % CALL_SITES;
    NativeFunction function = function_of(code, program, parent);
    uint64_t start = (uint64_t)function.number * FUNCTION_BYTES;
    Frame frame = code_language(program) && function.image == 1 + program
                      ? script_frame(code, program, function.number % SCRIPT_FUNCTIONS, site)
                      : (Frame){start + mix(start + site) % FUNCTION_BYTES,
                                add_image(code, function.image), 0};
    frame.caller = add_callers(code, program, parent);
    *memo = (Memo){key, stack_tree_add(code->record->stacks, &frame)};
    return memo->frame;
}

uint32_t code_draw_rank(uint64_t bits) {
    double past = (double)((bits >> 11) + 1) / 0x1p53;
    return (uint64_t)fmin(HOT_CONTEXTS * pow(past, -1 / TAIL), 0x1p62) % (1U << RANK_BITS);
}

RecordCount code_add_sample(Code *code, uint32_t program, uint32_t rank, uint64_t bits) {
    NativeFunction function = function_of(code, program, rank);
    uint64_t start = (uint64_t)function.number * FUNCTION_BYTES;
    uint64_t instruction = (zipf(bits, INSTRUCTIONS) * 37 + mix(start)) % INSTRUCTIONS;
    RecordCount count = {.samples = 1, .cpu = CPU_ANY};
    count.offset = start + instruction * (FUNCTION_BYTES / INSTRUCTIONS);
    count.image = add_image(code, function.image);
    count.caller = add_callers(code, program, rank);
    return count;
}

uint32_t code_own_rank(const Code *code, uint32_t program, uint32_t least) {
    while (function_of(code, program, least).image != 1 + program)
        least++;
    return least;
}

static void append_name(GString *out, NativeFunction function) {
    g_string_append_printf(out, "module%u_function_%" G_GINT64_MODIFIER "x", function.number / 64,
                           mix(function.image * (UINT64_C(1) << 32) + function.number) >> 24);
}

char *code_describe_stack(const Code *code, uint32_t program, uint32_t rank) {
    g_autofree char *callers =
        rank ? code_describe_stack(code, program, parent_of(program, rank)) : NULL;
    GString *text = g_string_new(callers);
    append_name(g_string_append(text, callers ? ";" : ""), function_of(code, program, rank));
    return g_string_free(text, FALSE);
}

static bool save_index(const Code *code, int store_fd, uint32_t image, GError **error) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    index->coverage = SYMBOLS_FULL;
    for (uint32_t f = 0; f < count_functions(code, image); f++) {
        Symbol symbol = {(uint64_t)f * FUNCTION_BYTES, FUNCTION_BYTES, (uint32_t)index->names->len};
        g_array_append_val(index->symbols, symbol);
        append_name(index->names, (NativeFunction){image, f});
        g_string_append_c(index->names, '\0');
    }
    ImageId id = id_of(image);
    return store_index_save(store_fd, &id, index, error);
}

static bool create_binary(ImageFile *file, int store_fd, uint64_t bytes, GError **error) {
    g_auto(ImageQuota) room = IMAGE_QUOTA_INIT;
    ImageId id = id_of(1);
    return image_quota_lock(&room, store_fd, false, error) &&
           image_file_create(file, &room, &id, bytes, true, error);
}

bool code_save_images(const Code *code, int store_fd, uint64_t binaries_bytes, GError **error) {
    for (uint32_t image = 0; image <= code->n_programs + code->n_libraries; image++)
        if (!save_index(code, store_fd, image, error))
            return false;
    g_auto(ImageFile) file = IMAGE_FILE_INIT;
    return create_binary(&file, store_fd, binaries_bytes, error) &&
           image_file_publish(&file, IMAGE_BINARY_FILE, error);
}
