#include "lib/hotspot/jvm_progress.h"

bool jvm_progress_read(const Jvm *jvm, JvmProgress *progress) {
    *progress = (JvmProgress){
        .n_unloaded = jvm_word(jvm, jvm->layout->unloaded_at),
        .n_collections =
            jvm_member(jvm, jvm_variable(jvm, JVM_JAVA_HEAP_AT, 8), JVM_N_COLLECTIONS, 4),
        .gc_epoch = jvm_variable(jvm, JVM_GC_EPOCH_AT, 8),
        .n_sweeps = jvm_variable(jvm, JVM_SWEEPS_AT, 8),
        .n_swept = jvm_variable(jvm, JVM_SWEPT_AT, 4),
        .is_sweeping = jvm_variable(jvm, JVM_SWEEP_PLACE_AT, 8) != 0,
    };
    progress->gc_epoch -= MIN(progress->gc_epoch, 2); /* which is where it starts */
    process_memory_forget(jvm->memory);
    return jvm_variable(jvm, JVM_VERSION_AT, 4) == jvm->layout->version;
}

bool jvm_kept_methods(const JvmLayout *layout, const JvmProgress *before,
                      const JvmProgress *after) {
    return layout->unloaded_at && before->n_unloaded == after->n_unloaded;
}

bool jvm_kept_code(const JvmLayout *layout, const JvmProgress *before, const JvmProgress *after) {
    const uint64_t *fields = layout->fields;
    if (layout->version >= 21)
        return fields[JVM_GC_EPOCH_AT] && before->gc_epoch == after->gc_epoch;
    if (!fields[JVM_SWEEPS_AT] || !fields[JVM_SWEPT_AT] || !fields[JVM_SWEEP_PLACE_AT])
        return false;
    uint64_t n_started = after->n_sweeps - before->n_sweeps;
    bool has_collected =
        before->n_collections != after->n_collections || before->n_unloaded != after->n_unloaded;
    return (n_started == 0 && before->n_swept == after->n_swept) ||
           (n_started <= 1 && !has_collected) ||
           (layout->version >= 17 && n_started <= 1 && n_started + before->is_sweeping <= 1);
}
