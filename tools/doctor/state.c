/* How the daemon and the store are doing. */
#include <inttypes.h>
#include <sys/statvfs.h>

#include "lib/base/units.h"
#include "lib/control/paths.h"
#include "tools/doctor/checks.h"

#define SEE_LOG "see the daemon's log: `journalctl -u everprof`"
#define LOW_SPACE_BYTES (64 * MIB) /* an epoch at the default rotate-size, and its journal */
#define MISSED_PERCENT 0.1
#define MOST_DAMAGE 5

void check_daemon(const Patient *patient, Findings *findings) {
    json_object *status = patient->status;
    if (!status) {
        bool is_usual = error_is(patient->status_error, ERROR_NOT_FOUND) ||
                        error_is(patient->status_error, ERROR_DENIED);
        findings_add_message(findings, is_usual ? LEVEL_NOTE : LEVEL_WARNING,
                             patient->status_error->message, SEE_LOG);
        return;
    }
    uint64_t pid = status_number(status, "pid");
    if (g_str_equal(status_text(status, "state"), "sampling")) {
        findings_add(findings, LEVEL_OK, "process %" PRIu64 " is sampling %" PRIu64 " CPUs", pid,
                     status_number(status, "cpus"));
    } else {
        findings_add(findings, LEVEL_WARNING, "process %" PRIu64 " is running, but not sampling",
                     pid);
        findings_advise(findings, "run `sudo everprof start`");
    }
    if (!g_str_equal(status_text(status, "version"), EVERPROF_VERSION)) {
        findings_add(findings, LEVEL_NOTE, "it is version %s, and everprof is " EVERPROF_VERSION,
                     status_text(status, "version"));
        findings_advise(findings, "after an upgrade, run `sudo systemctl restart everprof`");
    }
    for (size_t i = 0; i < status_list_length(status, "notices"); i++)
        findings_add_message(findings, LEVEL_NOTE,
                             json_object_get_string(status_list_item(status, "notices", i)) ?: "",
                             "see the other findings, and everprof.conf(5)");
    if (*status_text(status, "store_error")) {
        findings_add(findings, LEVEL_ERROR, "it cannot write its store: %s",
                     status_text(status, "store_error"));
        findings_advise(findings, "make room for %s, or fix its permissions; " SEE_LOG,
                        status_text(status, "store"));
    }
}

static void check_space(const Patient *patient, Findings *findings) {
    uint64_t wanted = LOW_SPACE_BYTES;
    if (status_has_store(patient->status, patient->store)) {
        uint64_t cap = status_number(patient->status, "store_max_bytes");
        wanted = cap - MIN(cap, status_number(patient->status, "store_bytes"));
    }
    struct statvfs disk;
    if (statvfs(patient->store, &disk) < 0 || disk.f_flag & ST_RDONLY ||
        disk.f_bavail * disk.f_frsize >= wanted)
        return;
    g_autofree char *left = size_format(disk.f_bavail * disk.f_frsize);
    g_autofree char *growth = size_format(wanted);
    findings_add(findings, LEVEL_WARNING, "its disk has %s free, and it may grow by %s", left,
                 growth);
    findings_advise(findings, "make room, move the store, or lower max-size");
}

static void check_missed(const Coverage *coverage, Findings *findings) {
    uint64_t taken = coverage->samples + coverage->lost + coverage->throttled;
    if (percent_of(coverage->lost, taken) >= MISSED_PERCENT) {
        findings_add(findings, LEVEL_WARNING, "%.1f%% of its last hour's samples were lost",
                     percent_of(coverage->lost, taken));
        findings_advise(findings, "lower the rate, or raise ring-memory");
    }
    if (percent_of(coverage->throttled, taken) >= MISSED_PERCENT) {
        findings_add(findings, LEVEL_WARNING, "%.1f%% of its last hour's samples were throttled",
                     percent_of(coverage->throttled, taken));
        findings_advise(findings, "lower the rate, or raise kernel.perf_event_max_sample_rate");
    }
}

static void check_contents(const Patient *patient, Findings *findings) {
    const Profile *profile = patient->profile;
    const GPtrArray *damage = profile->warnings;
    for (guint i = 0; i < MIN(damage->len, MOST_DAMAGE); i++) {
        findings_add(findings, LEVEL_WARNING, "%s", (const char *)damage->pdata[i]);
        findings_advise(findings, "check the disk; the rest of the store can still be read");
    }
    if (damage->len > MOST_DAMAGE) {
        findings_add(findings, LEVEL_WARNING, "%u more files are damaged",
                     damage->len - MOST_DAMAGE);
        findings_advise(findings, "`everprof report` names them");
    }
    if (damage->len == 0 && span_is_empty(profile->coverage.span)) {
        findings_add(findings, LEVEL_OK, "%s can be read, and has no samples yet", patient->store);
    } else if (damage->len == 0) {
        g_autofree char *end = time_format_local(profile->coverage.span.to_ns, "%F %T %Z");
        findings_add(findings, LEVEL_OK, "%s has %" PRIu64 " samples in the hour to %s",
                     patient->store, profile->coverage.samples, end);
    }
    check_missed(&profile->coverage, findings);
    check_space(patient, findings);
}

void check_store(const Patient *patient, Findings *findings) {
    if (patient->profile) {
        check_contents(patient, findings);
    } else if (patient->store_error) {
        /* A store that is closed to this user is still sound. */
        findings_add_message(
            findings, error_is(patient->store_error, ERROR_DENIED) ? LEVEL_WARNING : LEVEL_ERROR,
            patient->store_error->message, "check the disk, or name another store with --store");
        return;
    } else {
        findings_add(findings, LEVEL_NOTE, "there is no store at %s yet", patient->store);
        findings_advise(findings, "start everprofd, make one with `everprof record`, or name "
                                  "another with --store");
    }
    if (patient->status && !status_has_store(patient->status, patient->store)) {
        findings_add(findings, LEVEL_NOTE, "the daemon writes another store, %s",
                     status_text(patient->status, "store"));
        findings_advise(findings, "to read that one, give --store or set " STORE_VARIABLE);
    }
}
