#include "daemon/tracking/source.h"

#include "kernel-interface/procfs.h"

/* ImageId -> the number of sources that are it. Sources have no one owner to keep this. */
static GHashTable *holders;
G_LOCK_DEFINE_STATIC(holders);

static void count_holder(const Source *source, int change) {
    if (!image_kind_has_index(source->kind))
        return;
    G_LOCK(holders);
    if (!holders)
        holders = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL);
    int n = GPOINTER_TO_INT(g_hash_table_lookup(holders, &source->id)) + change;
    if (n > 0)
        g_hash_table_insert(holders, g_memdup2(&source->id, sizeof source->id), GINT_TO_POINTER(n));
    else
        g_hash_table_remove(holders, &source->id);
    G_UNLOCK(holders);
}

static void add_id(void *id, G_GNUC_UNUSED void *n, void *ids) {
    g_hash_table_add(ids, g_memdup2(id, sizeof(ImageId)));
}

void sources_list_images(GHashTable *ids) {
    G_LOCK(holders);
    if (holders)
        g_hash_table_foreach(holders, add_id, ids);
    G_UNLOCK(holders);
}

void source_identify(Source *source, ImageKind kind, const ImageId *id) {
    count_holder(source, -1);
    source->kind = kind;
    source->id = *id;
    count_holder(source, 1);
}

Source *source_new(ImageKind kind, const char *path) {
    Source *source = g_new(Source, 1);
    *source = (Source){
        .kind = kind, .path = path ? g_ref_string_new_intern(path) : NULL, .references = 1};
    return source;
}

Source *source_new_file(const TaskRecord *record, uint64_t mount_namespace) {
    g_autofree char *trimmed = strchr(record->text, ')') ? g_strdup(record->text) : NULL;
    if (trimmed)
        procfs_trim_deleted(trimmed);
    Source *source = source_new(IMAGE_UNVERIFIED, trimmed ? trimmed : record->text);
    source->state = SOURCE_UNCHECKED;
    source->start = record->map.start;
    source->end = record->map.end;
    source->offset = record->map.offset;
    source->device = record->map.device;
    source->inode = record->map.inode;
    source->mapped_ns = record->time_ns;
    source->mount_namespace = mount_namespace;
    return source;
}

Source *source_new_doubted(const Source *source, pid_t pid, uint64_t since_ns) {
    TaskRecord record = {
        .time_ns = since_ns,
        .text = source->path,
        .map = {source->start, source->end, source->offset, source->device, source->inode, false},
    };
    Source *copy = source_new_file(&record, source->mount_namespace);
    copy->pid = pid;
    copy->doubted = true;
    copy->movable = source->movable;
    copy->permanent = source->permanent;
    return copy;
}

Source *source_ref(Source *source) {
    source->references++;
    return source;
}

void source_unref(Source *source) {
    if (!source || --source->references > 0)
        return;
    count_holder(source, -1);
    g_clear_pointer(&source->path, g_ref_string_release);
    source_unref(source->stands_for);
    g_free(source);
}

void source_become(Source *source, const char *label) {
    count_holder(source, -1);
    g_clear_pointer(&source->path, g_ref_string_release);
    source->path = label ? g_ref_string_new_intern(label) : NULL;
    source->kind = label ? IMAGE_LABEL : IMAGE_UNKNOWN;
    source->state = SOURCE_SETTLED;
    source->inode = 0;
}

ImageId source_image_id(const Source *source) {
    if (image_kind_has_index(source->kind))
        return source->id;
    g_autofree char *name = g_strdup_printf("%" G_GINT64_MODIFIER "x %s", source->inode,
                                            source->path ? source->path : "");
    return image_id_derive(source->kind, name, strlen(name));
}
