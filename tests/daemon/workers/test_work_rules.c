#include <malloc.h>

#include "daemon/workers/worker.h"
#include "lib/base/units.h"
#include "lib/store/unwind_data.h"
#include "tests/lib/symbols/workshop.h"

#define N_FUNCTIONS 128
#define FUNCTION_BYTES UINT64_C(4)
#define N_IMAGES 48

/* Each function has eight expressions of 256 bytes. libdw keeps 8 MiB for them all. */
static void build_library(void) {
    sh("printf %%s '.text; first: .rept %d; .cfi_startproc; .irp r,0,1,2,3,4,5,8,9;"
       ".cfi_escape 0x10, \\r, 0x80, 2; .rept 256; .cfi_escape 0x96; .endr; .endr;"
       "ret; .cfi_endproc; .balign 4; .endr\n' >f.s; gcc -shared -nostdlib f.s -o lib",
       N_FUNCTIONS);
}

static void ask_about_each_function(int store_fd, ImageId id, uint64_t first) {
    g_autofree Job *job = g_new0(Job, 1);
    job->rules.n_places = N_FUNCTIONS;
    for (int i = 0; i < N_FUNCTIONS; i++)
        job->rules.places[i] = (CodePlace){id, first + i * FUNCTION_BYTES};
    Work work = {.store_fd = store_fd, .job = job};
    work_rules(&work);
    g_autoptr(GString) bytes = work.bytes;
    const RuleAnswer *answers = (const void *)bytes->str;
    for (int i = 0; i < N_FUNCTIONS; i++)
        if (i == 0 || answers[i].end != 0) /* an image may use up its time */
            assert_int_equal(answers[i].rule.kind, CFI_CALL);
}

static void what_libdw_keeps_of_earlier_look_ups_is_capped(G_GNUC_UNUSED void **state) {
#ifdef __SANITIZE_ADDRESS__
    print_message("skipped: the sanitizer's heap is not the one that is capped\n");
    skip();
#endif
    build_library();
    uint64_t first = address_of("lib", "first");
    sh("mkdir -p store/images");
    auto_fd int store_fd = open("store", O_DIRECTORY | O_CLOEXEC);
    auto_fd int fd = file_open_regular(AT_FDCWD, "lib");
    for (int i = 0; i < N_IMAGES; i++) {
        ImageId id = {{(uint8_t)i}};
        assert_true(store_unwind_data_save(store_fd, &id, fd, NULL));
        ask_about_each_function(store_fd, id, first);
        assert_in_range(mallinfo2().uordblks, 0, 192 * MIB);
    }
    ask_about_each_function(store_fd, (ImageId){{0}}, first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(what_libdw_keeps_of_earlier_look_ups_is_capped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
