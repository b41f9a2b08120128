/* The input is an ELF file. Its unwind data is extracted, and the rules found there are applied.
 * The seed is the vDSO, which is small and has call-frame information. */
#include <elf.h>
#include <sys/auxv.h>

#include "daemon/frames/frame_step.h"
#include "kernel-interface/records/registers.h"
#include "tests/fuzz/fuzz.h"

#define STACK 0x7000

static uint64_t code_size;

void fuzz_prepare(void) {
    const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
    require(vdso);
    code_size = vdso->e_shoff;
    fuzz_seed(vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr));
}

static void apply(const CfiRule *rule) {
    require(rule->n_steps <= G_N_ELEMENTS(rule->steps));
    for (uint32_t i = 0; i < rule->n_steps; i++)
        require(rule->steps[i].target <= CFI_PC && rule->steps[i].base <= CFI_CFA);
    uint64_t words[64];
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = STACK + 8 * i;
    FrameStep step;
    frame_step_begin(
        &step, &(SampleStack){.registers = words, .bytes = (void *)words, .n_bytes = sizeof words},
        MODE_USER);
    if (frame_step_by_rule(&step, rule) == STEP_ON)
        frame_step_by_rule(&step, rule);
    CfiRule prepared = *rule;
    frame_step_prepare_rule(&prepared);
    frame_step_by_rule(&step, &prepared);
}

void fuzz_one(const uint8_t *data, size_t size) {
    auto_fd int fd = fuzz_file(data, size);
    auto_fd int out_fd = fuzz_file(NULL, 0);
    CfiTable *table = cfi_extract(fd, out_fd, NULL) ? cfi_table_open(g_steal_fd(&out_fd)) : NULL;
    for (uint64_t offset = 0; table && offset < code_size; offset += 61) {
        CfiRule rule;
        cfi_table_find(table, offset, &rule);
        apply(&rule);
        cfi_table_find(
            table, offset + (offset % 2 ? CFI_FROM_INSTRUCTION : CFI_FROM_RETURN_ADDRESS), &rule);
        apply(&rule);
    }
    cfi_table_free(table);
}
