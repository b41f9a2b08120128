/* The input is a worker's snapshot of a process. It is parsed and applied to the process table. */
#include "daemon/tracking/processes.h"
#include "lib/format/bytes.h"
#include "tests/fuzz/fuzz.h"

#define PID 100

void fuzz_prepare(void) {
    static const char *const paths[] = {"/usr/bin/true", "//anon", "[vdso]"};
    static const SnapshotHeader header = {.time_ns = 9,
                                          .born_ns = 1,
                                          .pid = PID,
                                          .parent = 1,
                                          .name = "true",
                                          .n_threads = 2,
                                          .n_mappings = G_N_ELEMENTS(paths)};
    static const SnapshotThread threads[] = {{PID, "true"}, {PID + 1, "helper"}};
    g_autoptr(GString) seed = g_string_new(NULL);
    put_bytes(seed, &header, sizeof header);
    put_bytes(seed, threads, sizeof threads);
    put_bytes(seed, paths[0], strlen(paths[0]) + 1);
    for (uint64_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        static TaskRecord record = {.type = TASK_MAP}; /* static, so that its padding is zero */
        record.map.start = i << 12;
        record.map.end = (i + 2) << 12;
        record.map.inode = i == 0;
        put_bytes(seed, &record, sizeof record);
        put_bytes(seed, paths[i], strlen(paths[i]) + 1);
    }
    fuzz_seed(seed->str, seed->len);
}

void fuzz_one(const uint8_t *data, size_t size) {
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    Snapshot *snapshot = snapshot_parse(bytes);
    if (!snapshot)
        return;
    MappedCode *vdso = mapped_code_new(IMAGE_VDSO, PATH_VDSO);
    Processes *table = processes_new(vdso);
    processes_thread(table, PID, PID);
    processes_apply_snapshot(table, snapshot);
    processes_doubt(table, snapshot->header.time_ns);
    processes_apply_snapshot(table, snapshot);
    Process *process = processes_find(table, snapshot->header.pid);
    for (guint i = 0; process && i < snapshot->mappings->len; i++) {
        uint64_t address = g_array_index(snapshot->mappings, TaskRecord, i).map.start;
        const Mapping *mapping = processes_mapping(table, process, address);
        require(!mapping || (mapping->start <= address && address < mapping->end));
    }
    processes_expire(table, UINT64_MAX);
    processes_free(table);
    mapped_code_unref(vdso);
    snapshot_free(snapshot);
}
