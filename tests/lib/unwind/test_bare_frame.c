/* Frames that are worked out from instructions, beside the compiler's own account of them. Each
 * C library is read as if it had no tables. binutils gives its instructions and their true frames.
 */
#include "lib/unwind/bare_frame.h"
#include "tests/lib/symbols/workshop.h"

/* Of the library's code, this much is examined, at every so many instructions. */
#define CODE_BYTES 100000
#define STRIDE 13

typedef struct {
    const InstructionSet *set;
    const char *tools, *sp, *fp; /* the prefix of binutils' programs, and its names of registers */
} Machine;

static const Machine x86_64 = {&instruction_set_x86_64, "x86_64-linux-gnu-", "rsp", "rbp"};
static const Machine arm64 = {&instruction_set_arm64, "aarch64-linux-gnu-", "sp", "x29"};

typedef struct {
    uint64_t address;
    unsigned base; /* NO_REGISTER if it is neither sp nor fp */
    int offset;
} Row;

static void need_tools(const Machine *machine) {
    g_autofree char *compiler = g_strconcat(machine->tools, "gcc", NULL);
    need_program(compiler);
}

static BareCode load_text(const Machine *machine, const char *file, gchar **bytes,
                          BarePiece *piece) {
    sh("%sobjcopy -O binary -j .text %s text", machine->tools, file);
    gsize size;
    assert_true(g_file_get_contents("text", bytes, &size, NULL));
    uint64_t start =
        hex(sh("%sobjdump -h %s | awk '$2 == \".text\" { print $4 }'", machine->tools, file));
    *piece = (BarePiece){start, start + size, 0};
    return (BareCode){.set = machine->set,
                      .bytes = (void *)*bytes,
                      .n_bytes = size,
                      .pieces = piece,
                      .n_pieces = 1};
}

static int by_address(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The cold part of a function has an entry too, which starts with the frame made. */
static void read_truth(const Machine *machine, const char *file, GArray *functions, GArray *rows) {
    g_auto(GStrv) lines = g_strsplit(
        sh("%sreadelf -wFN %s | awk '/ CIE/ { on = 0 } / FDE / { on = 1; split($NF, pc, /[=.]+/);"
           "print \"F\", pc[2], pc[3] } on && length($1) == 16 { print \"R\", $1, $2 }'",
           machine->tools, file),
        "\n", -1);
    int entry_offset = machine->set->link == NO_REGISTER ? 8 : 0;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit_set(*line, " +", -1);
        Row row = {hex(words[1]), machine->set->sp, entry_offset};
        if (*words[0] == 'F') {
            BareFunction function = {row.address, hex(words[2])};
            g_array_append_val(functions, function);
        } else {
            row.base = g_str_equal(words[2], machine->sp)   ? machine->set->sp
                       : g_str_equal(words[2], machine->fp) ? machine->set->fp
                                                            : NO_REGISTER;
            row.offset = words[3] ? (int)g_ascii_strtoll(words[3], NULL, 10) : 0;
            if (row.address == g_array_index(functions, BareFunction, functions->len - 1).start &&
                row.offset != entry_offset)
                g_array_index(functions, BareFunction, functions->len - 1).end = row.address;
        }
        g_array_append_val(rows, row);
    }
    g_array_sort(functions, by_address);
    g_array_sort(rows, by_address);
}

static void compare_with_compiler(const Machine *machine) {
    need_tools(machine);
    const char *file = sh("%sgcc -print-file-name=libc.so.6", machine->tools);
    if (*file != '/') {
        print_message("skipped: %sgcc has no C library\n", machine->tools);
        skip();
    }
    g_autofree char *bytes = NULL;
    BarePiece piece;
    BareCode stripped = load_text(machine, file, &bytes, &piece), named = stripped;
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(BareFunction));
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(Row));
    read_truth(machine, file, functions, rows);
    named.functions = (const void *)functions->data;
    named.n_functions = functions->len;

    /* Before malloc() lies stdio. Elsewhere there is assembly whose tables are wrong. */
    uint64_t start = hex(sh("%snm -D %s | grep ' malloc@'", machine->tools, file)) - CODE_BYTES;
    uint64_t stop = start + CODE_BYTES;
    for (guint i = 0; !bare_code_starts_function(&named, start) && i < CODE_BYTES; i++)
        start++;
    g_auto(GStrv) addresses = g_strsplit(
        sh("%sobjdump -dz --no-show-raw-insn --start-address=%" G_GUINT64_FORMAT
           " --stop-address=%" G_GUINT64_FORMAT " %s | awk '/^ +[0-9a-f]+:/ { print $1 }'",
           machine->tools, start, stop, file),
        "\n", -1);
    unsigned n_asked = 0, n_found = 0;
    guint row = 0;
    for (guint i = 0; addresses[i + 1] && addresses[i + 2]; i++) {
        uint64_t address = hex(addresses[i]);
        Effect effect;
        assert_true(bare_code_decode(&named, address, &effect));
        if (effect.flow != FLOW_TRAP && address + effect.size != hex(addresses[i + 1]))
            fail_msg("the instruction at %s has another size than %u", addresses[i], effect.size);
        while (row + 1 < rows->len && g_array_index(rows, Row, row + 1).address <= address)
            row++;
        if (i % STRIDE != 0 || effect.flow == FLOW_NOP || !bare_code_function(&named, address))
            continue;
        Row truth = g_array_index(rows, Row, row);
        for (int pass = 0; pass < 2; pass++, n_asked++) {
            BareFrame frame;
            if (!bare_frame_find(pass ? &named : &stripped, address, false, &frame))
                continue;
            BareValue cfa = frame.registers[machine->set->sp];
            if (cfa.base == truth.base && cfa.n_loads == 0 && cfa.offsets[0] != truth.offset)
                fail_msg("the frame at %s has %d bytes, not %d", addresses[i], truth.offset,
                         cfa.offsets[0]);
            n_found++;
        }
    }
    assert_true(n_asked > 1000 && n_found > n_asked * 9 / 10);
    bare_code_clear(&stripped);
    bare_code_clear(&named);
}

static void frames_of_x86_64_agree_with_the_compiler(G_GNUC_UNUSED void **state) {
    compare_with_compiler(&x86_64);
}

static void frames_of_arm64_agree_with_the_compiler(G_GNUC_UNUSED void **state) {
    compare_with_compiler(&arm64);
}

/* The frame at the label `here` of code with no symbols. */
static bool frame_of(const Machine *machine, const char *source, bool after_call,
                     BareFrame *frame) {
    need_tools(machine);
    assert_true(g_file_set_contents("f.s", source, -1, NULL));
    sh("echo >>f.s; %sgcc -shared -nostdlib f.s -o lib", machine->tools);
    g_autofree char *bytes = NULL;
    BarePiece piece;
    BareCode code = load_text(machine, "lib", &bytes, &piece);
    bool found = bare_frame_find(&code, hex(sh("%snm lib | grep ' here$'", machine->tools)),
                                 after_call, frame);
    bare_code_clear(&code);
    return found;
}

static void assert_value(BareValue value, BareValue expected) {
    assert_memory_equal(&value, &expected, sizeof value);
}

static void saved_registers_are_found(G_GNUC_UNUSED void **state) {
    BareFrame frame;
    assert_true(frame_of(&x86_64, "here: xor %ebp, %ebp; add $24, %rsp; pop %rbp; pop %rbx; ret",
                         false, &frame));
    assert_value(frame.registers[6], (BareValue){7, 1, {24}});
    assert_value(frame.registers[3], (BareValue){7, 1, {32}});
    assert_value(frame.return_address, (BareValue){7, 1, {40}});
    assert_false(frame.has_record);
    assert_true(frame_of(&x86_64, "here: mov 64(%rsp), %rsp; pop %rbp; ret", false, &frame));
    assert_value(frame.registers[7], (BareValue){7, 1, {64, 16}});
}

static void the_link_register_is_followed(G_GNUC_UNUSED void **state) {
    BareFrame frame;
    assert_true(frame_of(&arm64, "here: subs x0, x0, 1; b.ne here; ret", false, &frame));
    assert_value(frame.return_address, (BareValue){30, 0, {0}});
    assert_true(frame_of(&arm64, "blr x1; here: ldp x29, x30, [sp], 48; ret", true, &frame));
    assert_value(frame.return_address, (BareValue){31, 1, {8}});
    assert_value(frame.registers[31], (BareValue){31, 0, {48}});
    assert_false(frame_of(&arm64, "blr x1; here: mov x0, 0; ret", true, &frame));
}

static void doubtful_code_gives_no_frame(G_GNUC_UNUSED void **state) {
    BareFrame frame;
    /* The next function, after a call that never returns. */
    assert_false(
        frame_of(&x86_64, "push %rax; call *%rdi; here: push %rbx; pop %rbx; ret", true, &frame));
    assert_false(frame_of(&x86_64, "here: pop %rax; dec %ecx; jnz here; ret", false, &frame));
    assert_false(frame_of(&x86_64, "here: jz 1f; ret; 1: pop %rax; ret", false, &frame));
    assert_false(frame_of(&x86_64, "here: add %rax, %rsp; ret", false, &frame));
    assert_false(frame_of(&x86_64, "here: jmp *%rax", false, &frame));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(frames_of_x86_64_agree_with_the_compiler),
        workshop_test(frames_of_arm64_agree_with_the_compiler),
        workshop_test(saved_registers_are_found),
        workshop_test(the_link_register_is_followed),
        workshop_test(doubtful_code_gives_no_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
