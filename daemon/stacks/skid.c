#include "daemon/stacks/skid.h"

#include "kernel-interface/host/sysfs.h"

#define DEVICES "/sys/bus/event_source/devices"

bool skid_spares_registers(void) {
    static const char *const models[] = {"nehalem", "westmere",  "sandybridge", "ivybridge",
                                         "haswell", "broadwell", "skylake",     NULL};
    g_autofree char *model = sysfs_read(DEVICES "/cpu/caps/pmu_name");
    return sysfs_read_number(DEVICES "/ibs_op/type", 0) > 0 ||
           (model && g_strv_contains(models, model));
}

bool skid_cross(const RuleFinder *finder, Unwind *unwind, const Mapping *mapping,
                bool spares_registers, StepResult *result) {
    bool same_function = false, same_rule = false;
    if (unwind->precise_address - mapping->start < mapping->end - mapping->start) {
        uint64_t late = unwind->offset - unwind->code->base;
        uint64_t early = late + unwind->precise_address - unwind->step.registers[CFI_PC];
        const uint64_t places[] = {late + CFI_WHICH_FUNCTION, early + CFI_WHICH_FUNCTION, late,
                                   early};
        const CfiRule *rules[G_N_ELEMENTS(places)]; /* equal ones are one object */
        for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
            unwind->wanted = places[i];
            rules[i] = rule_finder_find(finder, &unwind->code->id, places[i]);
            if (!rules[i]) {
                *result = STEP_CUT;
                return rule_finder_gave_up(finder, &unwind->code->id);
            }
        }
        same_function = rules[0] == rules[1] && rules[0]->kind == CFI_FUNCTION;
        same_rule = rules[2] == rules[3];
    }
    /* With one rule for both places, it does not matter whose registers these are. */
    *result = spares_registers || (same_function && same_rule) ? STEP_ON : STEP_FAILED;
    if (!same_function)
        unwind_add_gap(unwind);
    return true;
}
