#include "lib/unwind/cfi_bare_extract.h"

#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/ranges.h"
#include "lib/unwind/bare_code.h"
#include "lib/unwind/cfi_sections.h"

#define WINDOW_BYTES 65536
#define PADDING_MAX_BYTES 4096
/* Code of up to this size may be a C library, and is searched for shapes where it has rules too. */
#define LIBRARY_MAX_BYTES (4 << 20)
#define SHAPE_MAX_BYTES 64

/* `head`, then `n_any` bytes, then `tail`. The mark counts from the head's start. Each head has
 * exactly one kind of RARE_BYTES, by which it is found.  */
typedef struct {
    const char *head, *tail;
    size_t head_size, n_any, tail_size;
    const char *mark;
    int from, size;
} Shape;

#define SHAPE(head, n_any, tail, mark, from, size) \
    { head, tail, sizeof(head) - 1, n_any, sizeof(tail) - 1, mark, from, size }

#if defined(__x86_64__)
#define SYSCALL "\x0f\x05"
#define SIGRETURN "\x48\xc7\xc0\x0f\0\0\0" SYSCALL
/* syscall; test %eax,%eax; jne; xor %ebp,%ebp; pop %rdi; call *%r9 */
#define MUSL_CLONE SYSCALL "\x85\xc0\x75\x0f\x31\xed\x5f\x41\xff\xd1"
/* mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi: where makecontext()'s function returns to */
#define START_CONTEXT "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"
#define RARE_BYTES "\x05\xdc"
static const Shape shapes[] = {
    SHAPE("\x90" SIGRETURN, 0, "", CFI_SECTION_SIGRETURN, 0, 1),
    SHAPE(SIGRETURN, 0, "", CFI_SECTION_SIGRETURN, 0, 9),
    SHAPE("\xb8\x0f\0\0\0" SYSCALL, 0, "", CFI_SECTION_SIGRETURN, 0, 7),
    /* glibc: syscall; test %rax,%rax; jl; je; ret; xor %ebp,%ebp */
    SHAPE(SYSCALL "\x48\x85\xc0\x7c", 1, "\x74\x01\xc3\x31\xed", CFI_SECTION_CLONE, 0, 10),
    SHAPE(MUSL_CLONE, 0, "", CFI_SECTION_CLONE, 0, 6),
    SHAPE(MUSL_CLONE, 0, "", CFI_SECTION_ROOT, 6, 15),
    SHAPE(START_CONTEXT, 0, "", CFI_SECTION_PLANTED, -1, 1),
    SHAPE(START_CONTEXT, 0, "", CFI_SECTION_ROOT, 0, 25),
};
#else
#define SVC "\x01\0\0\xd4"
#define RET "\xc0\x03\x5f\xd6"
#define CLONE "\x88\x1b\x80\xd2" SVC
#define CLONE3 "\x68\x36\x80\xd2" SVC
#define CMP_X0_0 "\x1f\0\0\xf1"
#define MUSL_CLONE CLONE "\x40\0\0\xb4" RET /* cbz x0 */
#define RARE_BYTES "\xd4"
static const Shape shapes[] = {
    SHAPE("\x68\x11\x80\xd2" SVC, 0, "", CFI_SECTION_SIGRETURN, -1, 9),
    SHAPE(CLONE CMP_X0_0, 8, RET, CFI_SECTION_CLONE, 8, 8),
    SHAPE(CLONE3 CMP_X0_0, 8, RET, CFI_SECTION_CLONE, 8, 8),
    SHAPE(MUSL_CLONE, 0, "", CFI_SECTION_CLONE, 8, 4),
    SHAPE(MUSL_CLONE, 0, "", CFI_SECTION_ROOT, 16, 16),
};
#endif

typedef struct {
    int fd;
    CfiWriter *writer;
    GArray *pieces; /* BarePiece */
    uint64_t n_copied, room;
    FilePart held; /* what the window has */
    uint8_t window[WINDOW_BYTES];
} Copier;

static FilePart part_of(FilePart whole, uint64_t start, uint64_t end) {
    return (FilePart){whole.offset + (start - whole.address), start, end - start};
}

/* The bytes of `part`, which fits in the window and lies within `whole`. NULL if it cannot be read.
 */
static const uint8_t *look_at(Copier *copier, FilePart whole, FilePart part) {
    FilePart *held = &copier->held;
    if (part.offset < held->offset || part.offset + part.size > held->offset + held->size) {
        *held = part;
        held->size = MIN(WINDOW_BYTES, whole.address + whole.size - part.address);
        if (!fd_read_at(copier->fd, copier->window, held->size, held->offset)) {
            held->size = 0;
            return NULL;
        }
    }
    return copier->window + (part.offset - held->offset);
}

static bool is_at(const Shape *shape, const uint8_t *bytes, size_t size) {
    size_t tail_at = shape->head_size + shape->n_any;
    return tail_at + shape->tail_size <= size && bytes[0] == (uint8_t)shape->head[0] &&
           memcmp(bytes, shape->head, shape->head_size) == 0 &&
           memcmp(bytes + tail_at, shape->tail, shape->tail_size) == 0;
}

/* Of the shapes that have that byte, and start in the first `n_new` bytes. */
static void mark_shapes_by(CfiWriter *writer, char rare, const uint8_t *bytes, FilePart part,
                           size_t n_new) {
    size_t rare_at[G_N_ELEMENTS(shapes)];
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        const char *found = memchr(shapes[i].head, rare, shapes[i].head_size);
        rare_at[i] = found ? (size_t)(found - shapes[i].head) : SIZE_MAX;
    }
    const uint8_t *end = bytes + part.size;
    for (const uint8_t *at = bytes; (at = memchr(at, rare, (size_t)(end - at))); at++) {
        for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
            size_t start = (size_t)(at - bytes) - rare_at[i];
            if (rare_at[i] <= (size_t)(at - bytes) && start < n_new &&
                is_at(&shapes[i], bytes + start, part.size - start))
                cfi_writer_add_mark(writer, shapes[i].mark,
                                    part.address + start + (uint64_t)shapes[i].from,
                                    (uint64_t)shapes[i].size);
        }
    }
}

/* A shape may go on past the end of `part`. */
static void mark_shapes(Copier *copier, FilePart whole, FilePart part) {
    const size_t step = WINDOW_BYTES - SHAPE_MAX_BYTES;
    for (uint64_t done = 0; done < part.size; done += step) {
        uint64_t start = part.address + done, n_new = MIN(step, part.size - done);
        FilePart next =
            part_of(whole, start, MIN(start + n_new + SHAPE_MAX_BYTES, whole.address + whole.size));
        const uint8_t *bytes = look_at(copier, whole, next);
        if (!bytes)
            return;
        for (const char *rare = RARE_BYTES; *rare; rare++)
            mark_shapes_by(copier->writer, *rare, bytes, next, n_new);
    }
}

static bool is_padding(Copier *copier, FilePart whole, FilePart part) {
    const uint8_t *bytes = part.size <= PADDING_MAX_BYTES ? look_at(copier, whole, part) : NULL;
    Effect effect;
    for (uint64_t at = 0; bytes && at < part.size; at += effect.size) {
        effect = CFI_INSTRUCTION_SET.decode(bytes + at, part.size - at, part.address + at);
        if (effect.flow != FLOW_NOP && effect.flow != FLOW_TRAP)
            return false;
    }
    return bytes != NULL;
}

static void add_piece(Copier *copier, FilePart whole, FilePart part) {
    GArray *pieces = copier->pieces;
    if (is_padding(copier, whole, part))
        return;
    BarePiece piece = {part.address, part.address + part.size, PIECE_NOT_COPIED};
    if (pieces->len == BARE_PIECES_MAX) {
        piece.start = g_array_index(pieces, BarePiece, pieces->len - 1).start;
        g_array_set_size(pieces, pieces->len - 1);
    } else if (part.size <= copier->room - copier->n_copied) {
        piece.at = copier->n_copied;
        copier->n_copied += part.size;
        cfi_writer_append_part(copier->writer, copier->fd, part);
        if (whole.size > LIBRARY_MAX_BYTES)
            mark_shapes(copier, whole, part);
    }
    g_array_append_val(pieces, piece);
}

/* `*next` is the first of `described` that may lie in or after `whole`. */
static void add_pieces(Copier *copier, FilePart whole, const GArray *described, guint *next) {
    if (whole.size <= LIBRARY_MAX_BYTES)
        mark_shapes(copier, whole, whole);
    uint64_t start = whole.address, end = whole.address + whole.size;
    for (; *next < described->len && start < end; ++*next) {
        const Range *range = &g_array_index(described, Range, *next);
        if (range->start >= end)
            break;
        if (range->start > start && range->end > range->start)
            add_piece(copier, whole, part_of(whole, start, range->start));
        if (range->end > range->start)
            start = MAX(start, range->end);
    }
    if (start < end)
        add_piece(copier, whole, part_of(whole, start, end));
}

/* Of two at one address, the longer comes last and is the one that is found. */
static int compare_functions(const void *left, const void *right) {
    const BareFunction *a = left, *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->end > b->end) - (a->end < b->end);
}

/* The cold part of a function has a symbol of its own, but is entered with the frame made. */
static void add_functions(Elf *elf, const GArray *pieces, CfiWriter *writer) {
    SymbolTable table;
    if (!symbol_table_read(elf, SHT_SYMTAB, &table, NULL) ||
        (table.count == 0 && !symbol_table_read(elf, SHT_DYNSYM, &table, NULL)))
        return;
    BareCode code = {.pieces = (const void *)pieces->data, .n_pieces = pieces->len};
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(BareFunction));
    for (size_t i = 0; i < table.count && functions->len < BARE_PIECES_MAX; i++) {
        GElf_Sym symbol;
        if (!gelf_getsym(table.symbols, (int)i, &symbol) ||
            GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        const BarePiece *piece = bare_code_piece(&code, symbol.st_value);
        const char *name = piece ? symbol_table_get(&table, i, &symbol) : NULL;
        BareFunction function = {symbol.st_value, symbol.st_value + symbol.st_size};
        if (name && piece->at != PIECE_NOT_COPIED && !strstr(name, ".cold"))
            g_array_append_val(functions, function);
    }
    g_array_sort(functions, compare_functions);
    cfi_writer_add_array(writer, CFI_SECTION_BARE_FUNCTIONS, 0, functions);
}

static int compare_parts(const void *left, const void *right) {
    const FilePart *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static bool is_secret(int fd) {
    struct stat status;
    return fstat(fd, &status) < 0 || mode_is_execute_only(status.st_mode);
}

void cfi_bare_extract(Elf *elf, int fd, GArray *code, GArray *described, CfiWriter *writer) {
    g_array_sort(code, compare_parts);
    ranges_sort(described);
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(BarePiece));
    g_autofree Copier *copier = g_new(Copier, 1);
    *copier = (Copier){.fd = fd,
                       .writer = writer,
                       .pieces = pieces,
                       .room = is_secret(fd) ? 0 : BARE_CODE_MAX_BYTES};
    cfi_writer_open_section(writer, CFI_SECTION_BARE_BYTES, 0);
    uint64_t end = 0;
    for (guint i = 0, next = 0; i < code->len; i++) {
        FilePart whole = g_array_index(code, FilePart, i);
        if (whole.address < end)
            continue;
        end = whole.address + whole.size;
        add_pieces(copier, whole, described, &next);
    }
    cfi_writer_add_array(writer, CFI_SECTION_BARE_PIECES, 0, pieces);
    if (copier->n_copied > 0)
        add_functions(elf, pieces, writer);
}
