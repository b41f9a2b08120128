/* Functions of runtimes in stored stacks. */
#include <sys/mman.h>

#include "daemon/slice/slice_function.h"
#include "tests/lib/store/history.h"

/* The frame that a number stands for, with no table shared between writing and checking. */
typedef struct {
    char name[32], file[32];
    RuntimeFunction function;
    uint32_t line;
} Made;

static void make(Made *made, uint32_t number) {
    uint32_t which = number * 7919 % 3001 + number / 1000;
    g_snprintf(made->name, sizeof made->name, "Class.größe%u", which / 2);
    g_snprintf(made->file, sizeof made->file, "/srv/%u.py", which % 40);
    made->function = (RuntimeFunction){1 + which % (N_LANGUAGES - 1), made->name,
                                       which % 9 ? made->file : NULL, which % 500};
    made->line = number % 11 ? number % 700 : FRAME_LINE_LIMIT - 1;
}

static void add_frames(StackTree *tree, uint32_t first, uint32_t n) {
    for (uint32_t number = first; number < first + n; number++) {
        Made made;
        make(&made, number);
        Frame frame = {.offset = number};
        if (number % 3)
            frame =
                frame_of_function(function_table_add(stack_tree_functions(tree), &made.function),
                                  made.line, number % 2);
        frame.caller = stack_tree_size(tree);
        stack_tree_add(tree, &frame);
    }
}

static StackTree *read_back(const GString *bytes, uint32_t n_frames, GError **error) {
    g_autoptr(Manifest) manifest = manifest_new();
    manifest_add_label(manifest, "[code]");
    manifest->n_frames = n_frames;
    auto_fd int fd = memfd_create("stacks", MFD_CLOEXEC);
    assert_true(fd_write_all(fd, bytes->str, bytes->len));
    return stack_tree_read((Extent){fd, 0, bytes->len}, manifest, error);
}

/* A large epoch is written as several trees, each of several blocks. */
static void functions_are_read_as_they_were_written(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(StackTree) first = stack_tree_new(), second = stack_tree_new();
    add_frames(first, 1, 70000);
    add_frames(second, 70001, 500);
    function_table_add(stack_tree_functions(second),
                       &(RuntimeFunction){LANGUAGE_PHP, "unused", NULL, 0});
    stack_tree_encode(first, bytes);
    stack_tree_encode(second, bytes);
    g_autoptr(StackTree) tree = read_back(bytes, 70500, NULL);
    assert_non_null(tree);
    assert_false(function_table_has(stack_tree_functions(tree),
                                    &(RuntimeFunction){LANGUAGE_PHP, "unused", NULL, 0}));
    for (uint32_t number = 1; number <= 70500; number++) {
        const Frame *frame = stack_tree_frame(tree, number);
        assert_int_equal(frame_is_function(frame), number % 3 != 0);
        if (!frame_is_function(frame)) {
            assert_int_equal(frame->offset, number);
            continue;
        }
        Made made;
        make(&made, number);
        assert_true(runtime_function_equal(stack_tree_function(tree, frame), &made.function));
        assert_int_equal(frame_line(frame), made.line);
        assert_int_equal(frame_is_inlined(frame), number % 2);
    }
}

static void long_texts_are_cut_between_characters(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) text = g_string_new("/");
    while (text->len < 5000)
        g_string_append(text, "日本");
    g_string_append(text, "/a.rb");
    g_autofree RuntimeFunction *copy =
        runtime_function_copy(&(RuntimeFunction){LANGUAGE_RUBY, text->str, text->str, 1});
    assert_in_range(strlen(copy->name), FUNCTION_TEXT_MAX_BYTES - 3, FUNCTION_TEXT_MAX_BYTES);
    assert_in_range(strlen(copy->file), FUNCTION_TEXT_MAX_BYTES - 3, FUNCTION_TEXT_MAX_BYTES);
    assert_true(g_utf8_validate(copy->name, -1, NULL) && g_str_has_suffix(copy->name, "..."));
    assert_true(g_utf8_validate(copy->file, -1, NULL) && g_str_has_suffix(copy->file, "/a.rb"));
}

static const char *name_in(OpenSlice *slice, SliceFunction *function) {
    Frame frame = open_slice_function_frame(slice, function, 3, false);
    return stack_tree_function(slice->record->stacks, &frame)->name;
}

static void a_slice_closes_early_and_then_stops_naming(G_GNUC_UNUSED void **state) {
    OpenSlice *slice = open_slice_new(1, 0, 1), *next = open_slice_new(2, 0, 1);
    g_autoptr(SliceFunction) early =
        slice_function_get(&(RuntimeFunction){LANGUAGE_PYTHON, "early", NULL, 1});
    g_autoptr(SliceFunction) late =
        slice_function_get(&(RuntimeFunction){LANGUAGE_PYTHON, "late", NULL, 1});
    assert_string_equal(name_in(slice, early), "early");
    g_autofree char *name = g_strnfill(FUNCTION_TEXT_MAX_BYTES, 'x');
    for (uint32_t line = 0; line < OPEN_SLICE_FUNCTION_BYTES_MAX / FUNCTION_TEXT_MAX_BYTES;
         line++) {
        g_autoptr(SliceFunction) function =
            slice_function_get(&(RuntimeFunction){LANGUAGE_PHP, name, NULL, line});
        assert_true(g_str_equal(name_in(slice, function), name) || open_slice_is_full(slice));
    }
    assert_string_equal(name_in(slice, late), "[unnamed python]");
    assert_string_equal(name_in(next, late), "late");
    assert_string_equal(name_in(next, early), "early");
    assert_string_equal(name_in(slice, early), "early");
    open_slice_free(slice);
    open_slice_free(next);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_read_as_they_were_written),
        cmocka_unit_test(long_texts_are_cut_between_characters),
        cmocka_unit_test(a_slice_closes_early_and_then_stops_naming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
