#include "lib/store/missing_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/store/image_totals.h"
#include "lib/store/images.h"
#include "lib/store/marks.h"

#define ASK_AGAIN_US (10 * G_TIME_SPAN_MINUTE)

typedef struct {
    uint64_t inode, size;
} FileState;

typedef struct {
    ImageId id;
    FileState index, unwind_data;
    bool asked_for_unwind_data; /* some images have none */
    /* While the index is missing. */
    uint64_t samples, ask_at_samples;
    int64_t ask_at_us;
} Seen;

struct MissingFiles {
    int store_fd;
    bool wants_unwind_data;
    GHashTable *seen;
    struct stat epochs;  /* the folder, when it was last looked through */
    GHashTable *removed; /* the names of epochs that have been counted */
};

MissingFiles *missing_files_new(int store_fd, bool wants_unwind_data) {
    MissingFiles *missing_files = g_new(MissingFiles, 1);
    *missing_files = (MissingFiles){
        .store_fd = store_fd,
        .wants_unwind_data = wants_unwind_data,
        .seen = g_hash_table_new_full(image_id_hash, image_id_equal, NULL, g_free),
        .removed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return missing_files;
}

void missing_files_free(MissingFiles *missing_files) {
    g_hash_table_unref(missing_files->seen);
    g_hash_table_unref(missing_files->removed);
    g_free(missing_files);
}

static bool epochs_have_changed(MissingFiles *missing_files) {
    struct stat before = missing_files->epochs, *now = &missing_files->epochs;
    return fstatat(missing_files->store_fd, STORE_EPOCHS, now, 0) < 0 ||
           now->st_ino != before.st_ino || now->st_nlink != before.st_nlink ||
           memcmp(&now->st_ctim, &before.st_ctim, sizeof before.st_ctim) != 0;
}

uint64_t missing_files_count_removed(MissingFiles *missing_files, const Store *history) {
    uint64_t samples = 0;
    if (!history || !epochs_have_changed(missing_files))
        return 0;
    for (guint i = 0; i < history->parts->len && part_epoch_name(history->parts->pdata[i]); i++) {
        const Part *part = history->parts->pdata[i];
        g_autofree char *path = g_build_filename(STORE_EPOCHS, part_epoch_name(part), NULL);
        if (faccessat(missing_files->store_fd, path, F_OK, AT_EACCESS) < 0 && errno == ENOENT &&
            g_hash_table_add(missing_files->removed, g_steal_pointer(&path)))
            samples += part_summary(part)->samples;
    }
    return samples;
}

static bool is_sound_index(int store_fd, const ImageId *id, const char *name) {
    g_autoptr(SymbolIndex) index =
        g_str_equal(name, IMAGE_INDEX_FILE) ? store_index_load(store_fd, id, NULL) : NULL;
    return index != NULL;
}

/* A file that has shrunk is taken to be cut short, and is removed. An index is read first, since a
 * smaller one that replaced it may have got its inode number. */
static bool is_intact(const MissingFiles *missing_files, const ImageId *id, const char *name,
                      FileState *state) {
    char path[128];
    g_snprintf(path, sizeof path, STORE_IMAGES "/%s/%s", image_id_text(id).text, name);
    struct stat status;
    FileState before = *state;
    *state = (FileState){0};
    if (fstatat(missing_files->store_fd, path, &status, 0) < 0)
        return false;
    if (status.st_size == 0 ||
        (status.st_ino == before.inode && status.st_size < (off_t)before.size &&
         !is_sound_index(missing_files->store_fd, id, name))) {
        unlinkat(missing_files->store_fd, path, 0);
        return false;
    }
    *state = (FileState){status.st_ino, (uint64_t)status.st_size};
    return true;
}

static Seen *seen_of(MissingFiles *missing_files, const ImageId *id) {
    Seen *seen = g_hash_table_lookup(missing_files->seen, id);
    if (seen)
        return seen;
    if (g_hash_table_size(missing_files->seen) >= STORE_IMAGES_MAX)
        missing_files_forget(missing_files);
    seen = g_new(Seen, 1);
    *seen = (Seen){.id = *id};
    g_hash_table_insert(missing_files->seen, &seen->id, seen);
    return seen;
}

static bool lacks_unwind_data(const MissingFiles *missing_files, Seen *seen, ImageKind kind) {
    if (!missing_files->wants_unwind_data || (kind != IMAGE_FILE && kind != IMAGE_VDSO))
        return false;
    bool asked = seen->asked_for_unwind_data;
    seen->asked_for_unwind_data =
        !is_intact(missing_files, &seen->id, IMAGE_UNWIND_FILE, &seen->unwind_data);
    return seen->asked_for_unwind_data && !asked;
}

static bool is_due(Seen *seen, uint64_t samples) {
    int64_t now_us = g_get_monotonic_time();
    seen->samples += samples;
    if (seen->samples < seen->ask_at_samples && now_us < seen->ask_at_us)
        return false;
    seen->ask_at_samples = 2 * seen->samples + 1;
    seen->ask_at_us = now_us + ASK_AGAIN_US;
    return true;
}

bool missing_files_check_slice(MissingFiles *missing_files, const Manifest *manifest,
                               GArray *missing) {
    bool has_gone = false;
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const ImageEntry *image = manifest_image(manifest, i);
        if (!image_kind_has_index(image->kind))
            continue;
        Seen *seen = seen_of(missing_files, &image->id);
        bool is_news = seen->ask_at_us == 0;
        if (is_intact(missing_files, &image->id, IMAGE_INDEX_FILE, &seen->index)) {
            seen->samples = seen->ask_at_samples = 0;
            seen->ask_at_us = 0;
            if (!lacks_unwind_data(missing_files, seen, image->kind))
                continue;
        } else if (!is_due(seen, image->samples)) {
            continue;
        } else if (mark_exists(missing_files->store_fd, &image->id, MARK_DROPPED)) {
            mark_set(missing_files->store_fd, &image->id, MARK_DUE);
        } else {
            has_gone |= is_news;
        }
        g_array_append_vals(missing, &(MissingNames){image->id, image->kind}, 1);
    }
    return has_gone;
}

void missing_files_check_all(MissingFiles *missing_files, GArray *missing) {
    g_autoptr(Store) store = store_open_fd(missing_files->store_fd, ".", NULL);
    g_autoptr(GHashTable) totals = store ? image_totals_read(store, NULL) : NULL;
    if (!totals)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, totals);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const ImageTotal *image = value;
        if (!image_kind_has_index(image->kind) ||
            is_intact(missing_files, &image->id, IMAGE_INDEX_FILE, &(FileState){0}) ||
            mark_exists(missing_files->store_fd, &image->id, MARK_DROPPED))
            continue;
        mark_set(missing_files->store_fd, &image->id, MARK_LOST);
        g_array_append_vals(missing, &(MissingNames){image->id, image->kind}, 1);
    }
}

void missing_files_mark_lost(int store_fd, GHashTable *ids) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ids);
    for (void *id; g_hash_table_iter_next(&iterator, &id, NULL);) {
        auto_fd int fd = store_image_file(store_fd, id, IMAGE_INDEX_FILE);
        if (fd < 0)
            mark_set(store_fd, id, MARK_LOST);
    }
}

void missing_files_forget(MissingFiles *missing_files) {
    g_hash_table_remove_all(missing_files->seen);
}
