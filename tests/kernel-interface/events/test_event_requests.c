#include "kernel-interface/events/events.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernel-interface/events/event_names.h"

/* `expected` spells each request as NAME[@INTERVAL][#GROUP], with "?" after one that is optional.
 */
static void assert_parses(const char *text, const char *expected) {
    g_autoptr(GArray) requests = g_array_new(FALSE, FALSE, sizeof(EventRequest));
    assert_true(event_request_parse(text, requests, NULL));
    g_autoptr(GString) found = g_string_new(NULL);
    for (guint i = 0; i < requests->len; i++) {
        const EventRequest *request = &g_array_index(requests, EventRequest, i);
        g_string_append_printf(found, "%s%s", i ? " " : "", request->name);
        if (request->period)
            g_string_append_printf(found, "@%" PRIu64, request->period);
        if (request->rate_hz)
            g_string_append_printf(found, "@%" PRIu32 "Hz", request->rate_hz);
        if (request->group)
            g_string_append_printf(found, "#%" PRIu32, request->group);
        if (request->optional)
            g_string_append_c(found, '?');
    }
    assert_string_equal(found->str, expected);
}

static void assert_refused(const char *text, const char *cause) {
    g_autoptr(GArray) requests = g_array_new(FALSE, FALSE, sizeof(EventRequest));
    g_autoptr(GError) error = NULL;
    assert_false(event_request_parse(text, requests, &error));
    assert_true(error_is(error, ERROR_USAGE));
    assert_non_null(strstr(error->message, cause));
}

static void a_period_or_a_rate_may_follow_the_name(G_GNUC_UNUSED void **state) {
    assert_parses("instructions:u@2000003", "instructions:u@2000003");
    assert_parses("cycles@99Hz", "cycles@99Hz");
    assert_parses(" cycles @ 99 hz , cs@1", "cycles@99Hz context-switches@1");
    assert_parses("UOPS_ISSUED:ANY:c=1:i@10000000000", "UOPS_ISSUED:ANY:c=1:i@10000000000");
}

static void bad_periods_are_refused(G_GNUC_UNUSED void **state) {
    const char *const texts[] = {"cycles@",    "cycles@0",   "cycles@-5",
                                 "cycles@Hz",  "cycles@1@2", "cycles@9223372036854775808",
                                 "cycles@0Hz", "@cpu@often", "cycles@4294967297Hz"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_refused(texts[i], "neither a period nor a rate");
}

static void generic_names_get_one_spelling(G_GNUC_UNUSED void **state) {
    assert_parses("CPU-Cycles:PP:U", "cycles:upp");
    assert_parses("l1-dcache-LOAD-misses:uk", "L1-dcache-load-misses");
    assert_refused("cycles,CPU-CYCLES@1000", "given twice");
    assert_refused("cycles:pppp", ":ppp");
}

static void shell_text_and_paths_are_no_names(G_GNUC_UNUSED void **state) {
    const char *const texts[] = {"",     "cycles;id", "$(id)", "`id`",    "a b",       "../x",
                                 "a\nb", "\xff",      "-rf",   "cycles,", "cpu/../e/", ":u"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_refused(texts[i], "not an event's name");
        assert_null(event_encode(texts[i], NULL));
    }
    assert_refused("\033[2J", "\\x1b");
}

static void long_names_and_lists_are_refused(G_GNUC_UNUSED void **state) {
    g_autofree char *name = g_strnfill(EVENT_NAME_MAX + 1, 'x');
    assert_refused(name, "at most 255");
    assert_parses(name + 1, name + 1);
    g_autoptr(GString) list = g_string_new("cycles");
    for (int i = 0; i < EVENTS_MAX; i++)
        g_string_append_printf(list, ",r%x", i);
    assert_refused(list->str, "at most 32");
}

static void sets_expand_to_optional_events(G_GNUC_UNUSED void **state) {
    assert_parses("@CPU@99Hz", "cycles@99Hz? instructions@99Hz?");
    assert_parses("@cpu,@branch,@cpu", "cycles? instructions? branches? branch-misses?");
    assert_refused("@disk", "@cpu, @cache and @branch");
    for (const EventSet *set = event_sets; set->name; set++)
        for (const char *const *member = set->members; *member; member++)
            assert_string_equal(generic_event_find(*member)->name, *member);
}

static void a_named_event_wins_over_a_set_in_either_order(G_GNUC_UNUSED void **state) {
    assert_parses("@cpu,cycles@1000", "cycles@1000 instructions?");
    assert_parses("cycles@1000,@cpu", "cycles@1000 instructions?");
}

static void terms_keep_their_commas_and_take_modifiers(G_GNUC_UNUSED void **state) {
    assert_parses("CPU/Event=0x3C,umask=1/PU,cs,msr/tsc/:k@99Hz",
                  "cpu/event=0x3c,umask=1/up context-switches msr/tsc/k@99Hz");
    assert_parses("a/period=5,x/,b/x,freq=9/u,c/x,period=7,y/", "a/x/@5 b/x/u@9Hz c/x,y/@7");
    assert_refused("cpu/event=1", "not an event's name");
    assert_refused("cpu/event=1/G", "only the modifiers");
    char name[EVENT_NAME_MAX + 1] = "cpu/pp/uppp";
    event_name_lower_precision(name, 1);
    assert_string_equal(name, "cpu/pp/up");
}

static void groups_share_a_number_modifiers_and_a_rate(G_GNUC_UNUSED void **state) {
    assert_parses("r1,{cycles, a/b,c/p@7}:u@99Hz,{r2,r3}",
                  "r1 cycles:u@99Hz#1 a/b,c/up@7#1 r2#2 r3#2");
    assert_parses("cycles@5,r1,{@cpu}", "r1 cycles@5#1 instructions#1?");
    assert_parses("{@cpu},cycles@5", "cycles@5#1 instructions#1?");
    assert_refused("{@cpu},{@branch}", "in two groups");
    assert_refused("{}", "not an event's name");
    const char *const texts[] = {"{cycles", "{r1,{r2}}", "{r1}u", "{r1}:S", "{r1}{r2}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_refused(texts[i], "is no group");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_period_or_a_rate_may_follow_the_name),
        cmocka_unit_test(bad_periods_are_refused),
        cmocka_unit_test(generic_names_get_one_spelling),
        cmocka_unit_test(shell_text_and_paths_are_no_names),
        cmocka_unit_test(long_names_and_lists_are_refused),
        cmocka_unit_test(sets_expand_to_optional_events),
        cmocka_unit_test(a_named_event_wins_over_a_set_in_either_order),
        cmocka_unit_test(terms_keep_their_commas_and_take_modifiers),
        cmocka_unit_test(groups_share_a_number_modifiers_and_a_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
