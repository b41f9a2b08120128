#include "lib/hotspot/code_rules.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "lib/hotspot/code_loops.h"

#define START 0x1000

/* Each rule as "offset:base+cfa,return,fp". A place is a number, a register "rN", and "=" is none.
 */
static void assert_rules(GArray *owned, const InstructionSet *set, const char *expected) {
    g_autoptr(GArray) rules = owned;
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < rules->len; i++) {
        const JvmRule *rule = &g_array_index(rules, JvmRule, i);
        g_string_append_printf(text, "%s%u:", i ? " " : "", rule->offset);
        if (rule->kind != JVM_RULE_FRAME) {
            g_string_append(text, "none");
            continue;
        }
        bool is_saved = rule->return_register == NO_REGISTER;
        g_string_append_printf(text, "%s+%d,%s%d,", rule->base == set->sp ? "sp" : "fp", rule->cfa,
                               is_saved ? "" : "r",
                               is_saved ? rule->saved_return : rule->return_register);
        if (rule->saved_fp == NOWHERE)
            g_string_append(text, "=");
        else
            g_string_append_printf(text, "%d", rule->saved_fp);
    }
    assert_string_equal(text->str, expected);
}

static JvmBlob nmethod_of(const JvmCode *code, uint64_t frame_complete) {
    return (JvmBlob){.frame_bytes = 32,
                     .entries = {START},
                     .frame_complete = START + frame_complete,
                     .stubs = START + code->size};
}

static void an_nmethod_of_x86_64_has_a_rule_at_every_instruction(G_GNUC_UNUSED void **state) {
    static const uint8_t bytes[] = {
        0x55,                   /* 0: push rbp */
        0x48, 0x83, 0xec, 0x10, /* 1: sub rsp, 16 */
        0x50,                   /* 5: push rax */
        0x58,                   /* 6: pop rax */
        0x48, 0x83, 0xc4, 0x10, /* 7: add rsp, 16 */
        0x5d,                   /* 11: pop rbp */
        0x77, 0x03,             /* 12: ja 17 */
        0xc3,                   /* 14: ret */
        0xeb, 0xf6,             /* 15: jmp 7, an exception's handler */
        0xff, 0xe0,             /* 17: jmp rax, to the handler of a poll */
    };
    JvmCode code = {&instruction_set_x86_64, bytes, START, sizeof bytes};
    JvmBlob blob = nmethod_of(&code, 5);
    assert_rules(jvm_rules_of_nmethod(&code, &blob), code.set,
                 "0:sp+8,-8,= 1:sp+16,-8,= 5:sp+32,-8,-16 6:sp+40,-8,-16 7:sp+32,-8,-16 "
                 "11:sp+16,-8,-16 12:sp+8,-8,= 15:sp+32,-8,-16 17:sp+8,-8,=");
}

static void a_retired_nmethod_of_arm64_has_its_prologue(G_GNUC_UNUSED void **state) {
    static const uint32_t words[] = {
        0x14001000, /* 0: b elsewhere, written over a nop */
        0xd10083ff, /* 4: sub sp, sp, #32 */
        0xa9017bfd, /* 8: stp x29, x30, [sp, #16] */
        0x94001000, /* 12: bl elsewhere */
        0xa9417bfd, /* 16: ldp x29, x30, [sp, #16] */
        0x910083ff, /* 20: add sp, sp, #32 */
        0xd65f03c0, /* 24: ret */
    };
    JvmCode code = {&instruction_set_arm64, (const uint8_t *)words, START, sizeof words};
    JvmBlob blob = nmethod_of(&code, 12);
    assert_rules(jvm_rules_of_nmethod(&code, &blob), code.set,
                 "0:sp+0,r30,= 8:sp+32,r30,= 12:sp+32,-8,-16 20:sp+32,-8,= 24:sp+0,r30,=");
}

static void paths_that_disagree_leave_no_rule(G_GNUC_UNUSED void **state) {
    static const uint8_t bytes[] = {0x74, 0x01, 0x50, 0xc3}; /* je over a push */
    JvmCode code = {&instruction_set_x86_64, bytes, START, sizeof bytes};
    assert_rules(jvm_rules_of_stub(&code, true), code.set, "0:sp+8,-8,= 3:none");
}

static void nested_loops_come_innermost_first(G_GNUC_UNUSED void **state) {
    static const uint8_t bytes[] = {0x90, 0x90, 0x90, 0x75, 0xfd, 0x75, 0xfa, 0xc3};
    g_autoptr(GPtrArray) loops =
        jvm_code_loops(&(JvmCode){&instruction_set_x86_64, bytes, START, sizeof bytes}, 0);
    assert_int_equal(loops->len, 2);
    uint32_t expected[] = {1 << 2 | 1 << 3, 1 << 1 | 1 << 2 | 1 << 3 | 1 << 5};
    for (guint i = 0; i < G_N_ELEMENTS(expected); i++) {
        const GArray *loop = loops->pdata[i];
        uint32_t members = 0;
        for (guint m = 0; m < loop->len; m++)
            members |= 1U << g_array_index(loop, uint32_t, m);
        assert_int_equal(members, expected[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_nmethod_of_x86_64_has_a_rule_at_every_instruction),
        cmocka_unit_test(a_retired_nmethod_of_arm64_has_its_prologue),
        cmocka_unit_test(paths_that_disagree_leave_no_rule),
        cmocka_unit_test(nested_loops_come_innermost_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
