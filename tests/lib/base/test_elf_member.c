#include "lib/base/elf_member.h"

#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/base/files.h"

#define PAGE 4096
#define N_PAGES 4096

static uint64_t count_reads(void) {
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/io", &text, NULL, NULL)) {
        print_message("this kernel does not count a process's reads\n");
        skip();
    }
    return g_ascii_strtoull(strstr(text, "syscr: ") + strlen("syscr: "), NULL, 10);
}

/* Each page starts an ELF file whose code is that page. The search is for the page after them. */
static void assert_search_is_short(uint16_t n_segments, uint16_t n_sections) {
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr code;
    } start = {
        {.e_ident = ELFMAG "\2", .e_phoff = 64, .e_phnum = n_segments, .e_shnum = n_sections},
        {.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = PAGE},
    };
    auto_fd int fd = memfd_create("archive", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, 2 * N_PAGES * PAGE), 0);
    for (off_t page = 0; page < N_PAGES; page++)
        assert_int_equal(pwrite(fd, &start, sizeof start, page * PAGE), sizeof start);
    uint64_t before = count_reads();
    ElfMember member;
    assert_false(elf_member_mapped_at(fd, N_PAGES * PAGE, PAGE, &member));
    assert_in_range(count_reads() - before, 1, 100000);
}

static void a_file_that_is_full_of_headers_takes_few_reads(G_GNUC_UNUSED void **state) {
    assert_search_is_short(1, 1000);
    assert_search_is_short(70, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_is_full_of_headers_takes_few_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
