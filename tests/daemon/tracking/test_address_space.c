#include "daemon/tracking/address_space.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define PAGE 4096
#define PAGES 48
#define SPACES 4
#define SOURCES 5

/* The model: what each page shows. */
typedef struct {
    struct {
        const MappedCode *code;
        uint64_t offset, mapped_ns;
    } pages[PAGES];
} Model;

static void model_map(Model *model, const Mapping *mapping) {
    for (uint64_t at = mapping->start; at < mapping->end; at += PAGE) {
        model->pages[at / PAGE].code = mapping->code;
        model->pages[at / PAGE].offset = mapping->offset + at - mapping->start;
        model->pages[at / PAGE].mapped_ns = mapping->mapped_ns;
    }
}

static void assert_agree(const AddressSpace *space, const Model *model) {
    for (uint64_t page = 0; page < PAGES; page++) {
        const Mapping *mapping = address_space_find(space, page * PAGE);
        assert_ptr_equal(address_space_find(space, page * PAGE + PAGE - 1), mapping);
        assert_ptr_equal(mapping ? mapping->code : NULL, model->pages[page].code);
        if (mapping)
            assert_int_equal(mapping->offset + page * PAGE - mapping->start,
                             model->pages[page].offset);
    }
}

static Mapping random_mapping(GRand *random, MappedCode **codes, uint64_t time_ns) {
    uint64_t first = g_rand_int(random) % PAGES;
    uint64_t length = 1 + g_rand_int(random) % (g_rand_boolean(random) ? 3 : 20);
    Mapping mapping = {.start = first * PAGE, .end = MIN(first + length, PAGES) * PAGE};
    mapping.offset = (uint64_t)g_rand_int(random) * PAGE;
    mapping.mapped_ns = time_ns;
    mapping.code = codes[g_rand_int(random) % SOURCES];
    return mapping;
}

static void maps_forks_and_execs_agree_with_a_table_of_pages(G_GNUC_UNUSED void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    MappedCode *codes[SOURCES];
    AddressSpace *spaces[SPACES];
    Model models[SPACES] = {0};
    SpaceUsage total = {0};
    for (int i = 0; i < SOURCES; i++)
        codes[i] = mapped_code_new(IMAGE_LABEL, "source");
    for (int i = 0; i < SPACES; i++)
        spaces[i] = address_space_new(&total);

    for (uint64_t step = 1; step <= 10000; step++) {
        guint32 one = g_rand_int(random) % SPACES, other = (one + 1 + step % 3) % SPACES;
        guint32 choice = g_rand_int(random) % 20;
        if (choice < 2) {
            address_space_unref(spaces[one]);
            spaces[one] = choice ? address_space_fork(spaces[other]) : address_space_new(&total);
            models[one] = choice ? models[other] : (Model){0};
        } else if (choice == 2) {
            uint64_t since_ns = step - MIN(step - 1, 12);
            address_space_map_since(&spaces[one], spaces[other], since_ns);
            for (int page = 0; page < PAGES; page++)
                if (models[other].pages[page].mapped_ns >= since_ns)
                    models[one].pages[page] = models[other].pages[page];
        } else {
            Mapping mapping = random_mapping(random, codes, step);
            address_space_map(&spaces[one], &mapping);
            model_map(&models[one], &mapping);
        }
        for (int i = 0; i < SPACES; i++)
            assert_agree(spaces[i], &models[i]);
    }

    for (int i = 0; i < SPACES; i++)
        address_space_unref(spaces[i]);
    assert_int_equal(total.mappings, 0);
    for (int i = 0; i < SOURCES; i++) {
        assert_int_equal(codes[i]->references, 1);
        mapped_code_unref(codes[i]);
    }
}

static void map_pages(AddressSpace **space, uint64_t first, uint64_t n) {
    MappedCode *code = mapped_code_new(IMAGE_LABEL, "source");
    address_space_map(space,
                      &(Mapping){.start = first * PAGE, .end = (first + n) * PAGE, .code = code});
    mapped_code_unref(code);
}

static void past_the_cap_a_mapping_still_removes_what_it_covers(G_GNUC_UNUSED void **state) {
    SpaceUsage total = {0};
    AddressSpace *space = address_space_new(&total);
    for (uint64_t i = 0; i < MAPPINGS_PER_PROCESS_MAX; i++)
        map_pages(&space, 2 * i, 2);
    assert_false(address_space_overflowed(space));
    map_pages(&space, 1, 1);
    assert_true(address_space_overflowed(space));
    assert_non_null(address_space_find(space, 0));
    assert_null(address_space_find(space, PAGE));
    assert_int_equal(total.mappings, MAPPINGS_PER_PROCESS_MAX);
    address_space_unref(space);
}

static void past_the_common_cap_a_child_overflows_and_not_its_parent(G_GNUC_UNUSED void **state) {
    SpaceUsage total = {.mappings = MAPPINGS_MAX - 1};
    AddressSpace *parent = address_space_new(&total);
    map_pages(&parent, 0, 1);
    AddressSpace *child = address_space_fork(parent);
    assert_non_null(address_space_find(child, 0));
    map_pages(&child, 1, 1);
    assert_true(address_space_overflowed(child));
    assert_false(address_space_overflowed(parent));
    assert_non_null(address_space_find(parent, 0));
    assert_int_equal(total.mappings, MAPPINGS_MAX);
    address_space_unref(child);
    address_space_unref(parent);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_forks_and_execs_agree_with_a_table_of_pages),
        cmocka_unit_test(past_the_cap_a_mapping_still_removes_what_it_covers),
        cmocka_unit_test(past_the_common_cap_a_child_overflows_and_not_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
