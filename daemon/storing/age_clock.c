#include "daemon/storing/age_clock.h"

#include "daemon/log/log.h"
#include "kernel-interface/kernel.h"
#include "lib/base/units.h"

int64_t age_clock_read(AgeClock *clock) {
    int64_t wall_ns = kernel_wall_ns();
    uint64_t boot_ns = MAX(kernel_monotonic_ns() + kernel_suspended_ns(), clock->read_ns);
    uint64_t passed_ns = clock->read_ns ? boot_ns - clock->read_ns : 0;
    int64_t expected_ns = clock->now_ns ? clock->now_ns + (int64_t)passed_ns : wall_ns;
    clock->doubted_ns = clock->doubts ? clock->doubted_ns + passed_ns : 0;
    bool doubts = wall_ns - expected_ns > (int64_t)NS_PER_DAY && clock->doubted_ns < NS_PER_DAY;
    if (doubts && !clock->doubts)
        log_line(LOG_NOTICE, "the clock is over a day ahead of the stored samples; in case it is "
                             "wrong, that time counts toward their age only from tomorrow");
    clock->doubts = doubts;
    clock->read_ns = boot_ns;
    return clock->now_ns = doubts ? expected_ns : wall_ns;
}
