/* The in-kernel helper's programs and maps that are used outside the kernel.
 *
 * An *object* is one compiled programs/NAME.bpf.c. The broker loads it when one of its files is
 * first asked for, and keeps the descriptors that are listed here. Objects share a listed map if
 * they declare it by the same name. */
#pragma once

/* X(constant, object, name in the object). The collector may have any but a perf_event program. */
#define HELPER_FILES(X)                                      \
    X(HELPER_WAIT_PROGRAM, waits, everprof_waits)            \
    X(HELPER_WAIT_CONTROL, waits, wait_control)              \
    X(HELPER_WAIT_RING, waits, wait_ring)                    \
    X(HELPER_SAMPLE_PROGRAM, sample, everprof_sample)        \
    X(HELPER_SAMPLE_DISCARDS, sample, discards)              \
    X(HELPER_SAMPLE_SETTINGS, sample, settings)              \
    X(HELPER_INTERPRETER_BUILDS, sample, interpreter_builds) \
    X(HELPER_INTERPRETER_PLACES, sample, interpreter_places) \
    X(HELPER_PROVEN_PLACES, sample, proven_places)           \
    X(HELPER_EXEC_PROGRAM, exec, everprof_exec)              \
    X(HELPER_EXEC_NAMESPACE, exec, exec_namespace)           \
    X(HELPER_EXEC_RING, exec, exec_ring)                     \
    X(HELPER_SAMPLE_OUTPUTS, sample, outputs)

#define HELPER_FILE_CONSTANT(constant, object, name) constant,
typedef enum {
    HELPER_FILES(HELPER_FILE_CONSTANT) N_HELPER_FILES
} HelperFile;

/* Why an object cannot be loaded, as a phrase. */
typedef struct {
    char text[256];
} HelperRefusal;
