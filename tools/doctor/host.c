/* What the kernel and the CPU allow. A running daemon has rights and limits of its own, so what
 * this process lacks then matters only to `everprof record`. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>

#include "kernel-interface/bpf/requirements.h"
#include "kernel-interface/events/event_attr.h"
#include "kernel-interface/events/event_model.h"
#include "kernel-interface/events/periods.h"
#include "kernel-interface/host/sysfs.h"
#include "lib/base/units.h"
#include "tools/doctor/checks.h"

#define USUAL_RATE_HZ 997 /* that of `everprof record` */
#define FULL_RING_BYTES (4 * MIB)
#define DESCRIPTORS_PER_CPU 8 /* an event set, and the ring of task records */
#define OTHER_DESCRIPTORS 64

static Level own_lack(const Patient *patient) {
    return patient_has_daemon(patient) ? LEVEL_NOTE : LEVEL_WARNING;
}

static void explain_refusal(const Patient *patient, Findings *findings) {
    const Access *access = &patient->access;
    Level level = patient_has_daemon(patient) ? LEVEL_NOTE : LEVEL_ERROR;
    if (access->own_refusal == ENOSYS) {
        findings_add(findings, level, "this kernel or sandbox has no perf events");
        findings_advise(findings, "run on a kernel built with CONFIG_PERF_EVENTS");
    } else if (access->paranoid > 2 && !access_has(access, CAP_SYS_ADMIN)) {
        findings_add(findings, level,
                     "this user may sample nothing: kernel.perf_event_paranoid is %d",
                     access->paranoid);
        findings_advise(findings, "use sudo; or let users sample their own commands: "
                                  "`sudo sysctl kernel.perf_event_paranoid=2`");
    } else {
        findings_add(findings, level, "perf_event_open is refused: %s",
                     g_strerror(access->own_refusal));
        findings_advise(findings, "run on the host, or allow that call in the seccomp filter or "
                                  "security policy of this container or unit");
    }
}

static void check_capabilities(const Patient *patient, Findings *findings) {
    const Access *access = &patient->access;
    g_autoptr(GString) missing = g_string_new(NULL);
    if (!access_has(access, CAP_SYS_PTRACE))
        g_string_append(missing, " CAP_SYS_PTRACE");
    if (!access_has(access, CAP_DAC_READ_SEARCH) && !access_has(access, CAP_DAC_OVERRIDE))
        g_string_append(missing, " CAP_DAC_READ_SEARCH");
    if (!access_has(access, CAP_CHECKPOINT_RESTORE) && !access_has(access, CAP_SYS_ADMIN))
        g_string_append(missing, " CAP_CHECKPOINT_RESTORE");
    if (missing->len > 0) {
        findings_add(findings, own_lack(patient),
                     "other users' programs, and deleted ones, may get no names");
        findings_advise(findings, "use sudo, or grant%s", missing->str);
    }
}

void check_privilege(const Patient *patient, Findings *findings) {
    const Access *access = &patient->access;
    if (access->own_refusal) {
        explain_refusal(patient, findings);
        return;
    }
    if (access->machine_refusal) {
        findings_add(findings, own_lack(patient),
                     "this user may sample only their own commands%s: "
                     "kernel.perf_event_paranoid is %d",
                     access->paranoid > 1 ? ", and not in the kernel" : "", access->paranoid);
        findings_advise(findings, "for the whole machine, use sudo or grant CAP_PERFMON");
        return;
    }
    findings_add(findings, LEVEL_OK, "this user may sample every CPU, and the kernel");
    check_capabilities(patient, findings);
    if (!sysfs_sees_all_pids()) {
        findings_add(findings, own_lack(patient),
                     "this is a pid namespace, and tasks outside it are counted as [outside]");
        findings_advise(findings, "run on the host, or share its pids, as with --pid=host");
    }
}

static bool samples_cycles(void) {
    g_autoptr(GArray) codes = event_encode("cycles", NULL);
    for (guint i = 0; codes && i < codes->len; i++)
        if (event_code_probe(&g_array_index(codes, EventCode, i)) == 0)
            return true;
    return false;
}

static void check_counters(Findings *findings) {
    if (!model_events_know_cpu() && model_events_load(NULL)) {
        findings_add(findings, LEVEL_NOTE, "libpfm4 does not know this CPU's own events");
        findings_advise(findings,
                        "use generic names, or perf's forms cpu/NAME/ and "
                        "cpu/event=0x3c,umask=0x1/; `everprof events '*/*'` lists the names");
    }
    if (sysfs_read_number("/proc/sys/kernel/nmi_watchdog", 0) > 0) {
        findings_add(findings, LEVEL_NOTE,
                     "the NMI watchdog holds a counter, so several events are multiplexed sooner");
        findings_advise(findings, "to free it: `sudo sysctl kernel.nmi_watchdog=0`");
    }
}

void check_pmu(const Patient *patient, Findings *findings) {
    g_autoptr(GArray) pmus = sysfs_core_pmus();
    g_autoptr(GError) error = NULL;
    if (!model_events_load(&error)) {
        findings_add(findings, LEVEL_WARNING, "%s", error->message);
        findings_advise(findings,
                        "install libpfm4; generic names, raw codes and PMU/NAME/ work without it");
    }
    if (samples_cycles()) {
        findings_add(findings, LEVEL_OK,
                     "hardware counters can be sampled; `everprof doctor --counters` tests them");
        check_counters(findings);
    } else if (pmus->len == 0) {
        findings_add(findings, LEVEL_NOTE,
                     "there are no hardware counters; cpu-clock serves, but cannot see code that "
                     "runs with interrupts off");
        findings_advise(findings, "in a virtual machine, have the hypervisor expose the PMU");
    } else if (patient->access.own_refusal) {
        findings_add(findings, LEVEL_NOTE, "there is a PMU, which this user cannot try");
        findings_advise(findings, "run `sudo everprof doctor`");
    } else {
        findings_add(findings, LEVEL_WARNING,
                     "there is a PMU, but it does not sample cycles; cpu-clock serves");
        findings_advise(findings, "see `everprof events`, and the PMU's lines in `dmesg`");
    }
}

void check_kallsyms(const Patient *patient, Findings *findings) {
    const Access *access = &patient->access;
    if (access->sees_kernel_addresses) {
        findings_add(findings, LEVEL_OK, "the kernel's functions can be named");
    } else if (access->kptr_restrict >= 2) {
        findings_add(
            findings, LEVEL_WARNING,
            "kernel.kptr_restrict is %d, which hides the kernel's addresses even from root",
            access->kptr_restrict);
        findings_advise(findings,
                        "run `sudo sysctl kernel.kptr_restrict=1`, and restart everprofd");
    } else if (!access->has_kallsyms) {
        findings_add(findings, LEVEL_WARNING, "/proc/kallsyms lists no function");
        findings_advise(findings, "run outside any container or unit that masks it, on a kernel "
                                  "built with CONFIG_KALLSYMS");
    } else {
        findings_add(findings, own_lack(patient),
                     "the kernel's addresses are hidden from this user");
        findings_advise(findings, "use sudo, or grant CAP_SYSLOG");
    }
}

static void explain_missing_helper(Findings *findings, Level level, const char *reason) {
    findings_add(findings, level, "the in-kernel helper cannot run, and without it there are no %s",
                 HELPER_GIVES);
    findings_advise(findings, "%s", reason);
}

/* Only a daemon loads it, so without one the answer is a forecast. */
void check_helper(const Patient *patient, Findings *findings) {
    json_object *helper = json_object_object_get(patient->status, "helper");
    HelperRefusal refusal;
    if (json_object_get_boolean(json_object_object_get(helper, "active")))
        findings_add(findings, LEVEL_OK, "the daemon's in-kernel helper is running");
    else if (helper)
        explain_missing_helper(findings, LEVEL_WARNING, status_text(helper, "reason"));
    else if (!helper_requirements_met(patient->access.capabilities, &refusal))
        explain_missing_helper(findings, own_lack(patient), refusal.text);
    else
        findings_add(findings, LEVEL_OK,
                     "this user and this kernel have what the in-kernel helper needs");

    json_object *waits = json_object_object_get(patient->status, "waits");
    if (json_object_get_boolean(json_object_object_get(waits, "active"))) {
        findings_add(findings, LEVEL_OK, "the daemon samples waits");
    } else if (waits) {
        findings_add(findings, LEVEL_WARNING, "the daemon samples no waits");
        findings_advise(findings, "%s", status_text(waits, "reason"));
    }
}

void check_limits(const Patient *patient, Findings *findings) {
    const Access *access = &patient->access;
    guint before = findings->all->len;
    uint32_t rate_hz = pace_max_rate_hz();
    if (rate_hz < USUAL_RATE_HZ) {
        findings_add(findings, LEVEL_WARNING, "the kernel allows only %" PRIu32 " Hz", rate_hz);
        findings_advise(findings, "raise kernel.perf_event_max_sample_rate with sysctl; the kernel "
                                  "lowers it when interrupts take long");
    }
    uint64_t descriptors = DESCRIPTORS_PER_CPU * (uint64_t)access->cpus + OTHER_DESCRIPTORS;
    if (access->descriptors < descriptors) {
        findings_add(findings, own_lack(patient),
                     "%" PRIu64 " open files may be too few: each event takes one for each CPU",
                     access->descriptors);
        findings_advise(findings, "raise `ulimit -Hn` or LimitNOFILE to %" PRIu64 " or more",
                        descriptors);
    }
    if (access->lockable_bytes < FULL_RING_BYTES * access->cpus) {
        g_autofree char *each = size_format(access->lockable_bytes / access->cpus);
        findings_add(findings, LEVEL_NOTE,
                     "locked memory holds rings to %s a CPU, so high rates may lose samples", each);
        findings_advise(findings, "raise `ulimit -Hl` or LimitMEMLOCK, or use sudo");
    }
    if (findings->all->len == before)
        findings_add(findings, LEVEL_OK,
                     "enough open files and locked memory, and up to %" PRIu32 " Hz", rate_hz);
}
