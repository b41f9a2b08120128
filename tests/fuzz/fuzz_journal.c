/* The input is a file of the journal. It is scanned, read and sealed. */
#include "lib/store/journal.h"
#include "lib/store/seal.h"
#include "tests/fuzz/parts.h"
#include "tests/lib/store/history.h"

void fuzz_prepare(void) {
    g_autoptr(GString) journal = g_string_new(NULL);
    for (uint32_t number = 1; number <= 3; number++) {
        g_autoptr(JournalRecord) record = seeded_record(number, 4);
        manifest_slice(record->manifest, 0)->sequence = number;
        g_autoptr(GString) bytes = journal_record_encode(record);
        g_string_append_len(journal, bytes->str, (gssize)bytes->len);
        fuzz_seed(journal->str, journal->len);
    }
}

/* Whatever was damaged, what sealing writes is sound. A record with unknown sections is kept as it
 * is, with any damage. */
static void seal(const GPtrArray *parts, GPtrArray *warnings) {
    epoch_seal(fuzz_folder_fd, (Part *const *)parts->pdata, parts->len, warnings, NULL);
    g_autoptr(GPtrArray) names = folder_list(fuzz_folder_fd, ".", NULL);
    for (guint i = 0; i < names->len; i++) {
        g_autoptr(Part) epoch = part_open_epoch(fuzz_folder_fd, names->pdata[i], "epoch", NULL);
        require(epoch && (read_part(epoch) || part_has_unknown(epoch)));
        require(tree_remove(fuzz_folder_fd, names->pdata[i], NULL));
    }
}

static int compare_parts(const void *a, const void *b) {
    uint64_t x = part_summary(*(Part *const *)a)->first_sequence;
    uint64_t y = part_summary(*(Part *const *)b)->first_sequence;
    return (x > y) - (x < y);
}

void fuzz_one(const uint8_t *data, size_t size) {
    auto_fd int fd = fuzz_file(data, size);
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (!journal_scan(fd, "journal", parts, warnings, NULL))
        return;
    for (guint i = 0; i < parts->len; i++) {
        require(part_body(parts->pdata[i]).end <= size);
        read_part(parts->pdata[i]);
    }
    g_ptr_array_sort(parts, compare_parts);
    seal(parts, warnings);
}
