#include "daemon/tracking/source.h"

#include "kernel-interface/procfs.h"

Source *source_new(ImageKind kind, const char *path) {
    Source *source = g_new(Source, 1);
    *source = (Source){
        .kind = kind, .path = path ? g_ref_string_new_intern(path) : NULL, .references = 1};
    return source;
}

Source *source_new_file(const TaskRecord *record, uint64_t mount_namespace) {
    g_autofree char *path = g_strdup(record->text);
    procfs_trim_deleted(path);
    Source *source = source_new(IMAGE_UNVERIFIED, path);
    source->state = SOURCE_UNCHECKED;
    source->start = record->map.start;
    source->end = record->map.end;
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
        .map = {source->start, source->end, 0, source->device, source->inode},
    };
    Source *copy = source_new_file(&record, source->mount_namespace);
    copy->pid = pid;
    copy->doubted = true;
    return copy;
}

Source *source_ref(Source *source) {
    source->references++;
    return source;
}

void source_unref(Source *source) {
    if (!source || --source->references > 0)
        return;
    g_clear_pointer(&source->path, g_ref_string_release);
    g_free(source);
}

void source_become(Source *source, const char *label) {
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
