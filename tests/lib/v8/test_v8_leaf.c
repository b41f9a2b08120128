#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/v8/v8_leaf.h"

#define START 0x10000

enum {
    RCX = 2,
    RSP = 7,
    LR = 30,
    SP = 31
};

static void check(const InstructionSet *set, const void *code, size_t size, size_t at,
                  V8Leaf expected) {
    uint8_t padded[128] = {0};
    memcpy(padded, code, size);
    g_autoptr(ProcessMemory) memory = process_memory_new_over(padded, sizeof padded, START);
    V8Leaf leaf = v8_leaf_find(memory, set, START + at, true);
    assert_int_equal(leaf.kind, expected.kind);
    assert_int_equal(leaf.base, expected.base);
    assert_int_equal(leaf.offset, expected.offset);
}

static const V8Leaf framed = {.kind = V8_LEAF_FRAMED};

static void x86_64_functions_lack_a_frame_at_both_ends(G_GNUC_UNUSED void **state) {
    static const uint8_t code[] = {
        0x55,                   /* push %rbp */
        0x48, 0x89, 0xe5,       /* mov %rsp,%rbp */
        0xff, 0xd1,             /* call *%rcx */
        0xc9,                   /* leave */
        0x59,                   /* pop %rcx */
        0x48, 0x8d, 0x24, 0xdc, /* lea (%rsp,%rbx,8),%rsp */
        0x51,                   /* push %rcx */
        0xc3,                   /* ret */
    };
    const InstructionSet *set = &instruction_set_x86_64;
    check(set, code, sizeof code, 0, (V8Leaf){V8_LEAF_IN_MEMORY, RSP, .offset = 0});
    check(set, code, sizeof code, 1, (V8Leaf){V8_LEAF_IN_MEMORY, RSP, .offset = 8});
    check(set, code, sizeof code, 4, framed);
    check(set, code, sizeof code, 6, framed);
    check(set, code, sizeof code, 7, (V8Leaf){V8_LEAF_IN_MEMORY, RSP, .offset = 0});
    check(set, code, sizeof code, 8, (V8Leaf){V8_LEAF_IN_REGISTER, .base = RCX});
}

static void a_switch_is_no_tail_call(G_GNUC_UNUSED void **state) {
    static const uint8_t code[] = {
        0x4c, 0x8d, 0x15, 0x10, 0, 0, 0, /* lea 16(%rip),%r10 */
        0x41, 0xff, 0x24, 0xc2,          /* jmp *(%r10,%rax,8) */
    };
    const InstructionSet *set = &instruction_set_x86_64;
    check(set, code, sizeof code, 0, (V8Leaf){.kind = V8_LEAF_UNCLEAR});
    check(set, code, sizeof code, 7, (V8Leaf){.kind = V8_LEAF_UNCLEAR});
    check(set, code + 7, 4, 0, (V8Leaf){V8_LEAF_IN_MEMORY, RSP, .offset = 0});
}

static void arm64_functions_have_the_link_register_at_both_ends(G_GNUC_UNUSED void **state) {
    static const uint32_t code[] = {
        0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
        0x910003fd, /* mov x29, sp */
        0x910003bf, /* mov sp, x29 */
        0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
        0xd61f0220, /* br x17 */
    };
    const InstructionSet *set = &instruction_set_arm64;
    check(set, code, sizeof code, 0, (V8Leaf){V8_LEAF_IN_REGISTER, .base = LR});
    check(set, code, sizeof code, 4, (V8Leaf){V8_LEAF_IN_MEMORY, SP, .offset = 8});
    check(set, code, sizeof code, 8, framed);
    check(set, code, sizeof code, 12, framed);
    check(set, code, sizeof code, 16, (V8Leaf){V8_LEAF_IN_REGISTER, .base = LR});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_64_functions_lack_a_frame_at_both_ends),
        cmocka_unit_test(a_switch_is_no_tail_call),
        cmocka_unit_test(arm64_functions_have_the_link_register_at_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
