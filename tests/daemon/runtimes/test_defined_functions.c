#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/runtimes/defined_functions.h"
#include "lib/interpreters/walk_records.h"

#define CAP_BYTES (64 * KIB)
#define PERIOD_NS (UINT64_C(1) << DEFINITION_PERIOD_BITS)

typedef struct {
    DefinitionHeader header;
    char name[8];
} Record;

static Record record_of(uint32_t user, uint64_t hash, const char *name) {
    Record record = {.header = {hash, user, RUNTIME_PYTHON, 2,
                                .parts = {{(uint16_t)strlen(name), 1, 0}, {0, 1, 0}}}};
    g_strlcpy(record.name, name, sizeof record.name);
    return record;
}

static void define(DefinedFunctions *functions, uint32_t user, uint64_t hash, const char *name,
                   uint64_t time_ns) {
    Record record = record_of(user, hash, name);
    defined_functions_add(functions, &record, sizeof record, time_ns);
}

static const char *name_of(DefinedFunctions *functions, uint32_t user, uint64_t hash) {
    uint32_t line;
    SliceFunction *function = defined_functions_find(functions, user, hash, 0, &line);
    return function ? slice_function_content(function)->name : "none";
}

static void a_forged_hash_spoils_only_its_users_names(G_GNUC_UNUSED void **state) {
    DefinedFunctions *functions = defined_functions_new(CAP_BYTES);
    define(functions, 1000, 7, "forged", 0);
    assert_string_equal(name_of(functions, 0, 7), "none");
    define(functions, 0, 7, "real", 0);
    assert_string_equal(name_of(functions, 0, 7), "real");
    assert_string_equal(name_of(functions, 1000, 7), "forged");
    defined_functions_free(functions);
}

static void the_user_who_fills_the_table_loses_the_oldest(G_GNUC_UNUSED void **state) {
    DefinedFunctions *functions = defined_functions_new(CAP_BYTES);
    define(functions, 0, 1, "kept", 0);
    for (uint64_t i = 1; i <= 5000; i++) {
        define(functions, 1000, i << 32, "many", 0);
        assert_true(defined_functions_bytes(functions) <= CAP_BYTES);
    }
    assert_string_equal(name_of(functions, 0, 1), "kept");
    assert_string_equal(name_of(functions, 1000, UINT64_C(1) << 32), "none");
    assert_string_equal(name_of(functions, 1000, UINT64_C(5000) << 32), "many");
    defined_functions_free(functions);
}

static void a_function_outlasts_its_period_and_goes_unless_renewed(G_GNUC_UNUSED void **state) {
    DefinedFunctions *functions = defined_functions_new(CAP_BYTES);
    define(functions, 0, 1, "renewed", 0);
    define(functions, 1, 2, "unused", 0);
    define(functions, 0, 1, "renewed", 2 * PERIOD_NS - 1);
    assert_string_equal(name_of(functions, 1, 2), "unused");
    define(functions, 0, 3, "later", 2 * PERIOD_NS);
    assert_string_equal(name_of(functions, 1, 2), "none");
    assert_string_equal(name_of(functions, 0, 1), "renewed");
    defined_functions_free(functions);
}

static void unsound_records_are_ignored(G_GNUC_UNUSED void **state) {
    DefinedFunctions *functions = defined_functions_new(CAP_BYTES);
    Record sound = record_of(0, 1, "name"), records[] = {sound, sound, sound, sound};
    records[0].header.kind = RUNTIME_JAVA;
    records[1].header.n_parts = DEFINITION_PARTS_MAX + 1;
    records[2].header.parts[0].size = 9;
    records[3].header.parts[0].tag = 3;
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
        defined_functions_add(functions, &records[i], sizeof sound, 0);
    for (size_t size = 0; size < sizeof sound; size++)
        defined_functions_add(functions, &sound, size, 0);
    assert_int_equal(defined_functions_bytes(functions), 0);
    defined_functions_free(functions);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forged_hash_spoils_only_its_users_names),
        cmocka_unit_test(the_user_who_fills_the_table_loses_the_oldest),
        cmocka_unit_test(a_function_outlasts_its_period_and_goes_unless_renewed),
        cmocka_unit_test(unsound_records_are_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
