/* The checks of `everprof doctor`. Each adds at least one finding, and changes nothing. */
#pragma once

#include "kernel-interface/sampling/access.h"
#include "lib/query/profile.h"
#include "tools/cli/daemon_call.h"
#include "tools/doctor/findings.h"

typedef struct {
    Access access;

    json_object *status;  /* the daemon's; or NULL, and then: */
    GError *status_error; /* why not */

    const char *store;
    const NameOptions *names;
    Profile *profile;    /* of the store's last hour; or NULL, and then: */
    GError *store_error; /* why not; NULL for a store that is yet to be made */
} Patient;

/* Someone else can sample, even if that daemon will not talk to this user. */
static inline bool patient_has_daemon(const Patient *patient) {
    return patient->status || error_is(patient->status_error, ERROR_DENIED);
}

typedef void Check(const Patient *patient, Findings *findings);

Check check_privilege, check_pmu, check_kallsyms, check_helper, check_limits; /* host.c */
Check check_daemon, check_store;                                              /* state.c */
Check check_symbols;                                                          /* symbols.c */
