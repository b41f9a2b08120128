#include "daemon/tracking/mapped_code.h"

#include "kernel-interface/processes/procfs.h"

/* ImageId -> the number of sources that are it. Sources have no one owner to keep this. */
static GHashTable *holders;
G_LOCK_DEFINE_STATIC(holders);

static void count_holder(const MappedCode *code, int change) {
    if (!image_kind_has_index(code->kind))
        return;
    G_LOCK(holders);
    if (!holders)
        holders = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL);
    int n = GPOINTER_TO_INT(g_hash_table_lookup(holders, &code->id)) + change;
    if (n > 0)
        g_hash_table_insert(holders, g_memdup2(&code->id, sizeof code->id), GINT_TO_POINTER(n));
    else
        g_hash_table_remove(holders, &code->id);
    G_UNLOCK(holders);
}

static void add_id(void *id, G_GNUC_UNUSED void *n, void *ids) {
    g_hash_table_add(ids, g_memdup2(id, sizeof(ImageId)));
}

void mapped_code_list_images(GHashTable *ids) {
    G_LOCK(holders);
    if (holders)
        g_hash_table_foreach(holders, add_id, ids);
    G_UNLOCK(holders);
}

void mapped_code_identify(MappedCode *code, ImageKind kind, const ImageId *id) {
    count_holder(code, -1);
    code->kind = kind;
    code->id = *id;
    count_holder(code, 1);
}

MappedCode *mapped_code_new(ImageKind kind, const char *path) {
    MappedCode *code = g_new(MappedCode, 1);
    *code = (MappedCode){
        .kind = kind, .path = path ? g_ref_string_new_intern(path) : NULL, .references = 1};
    return code;
}

MappedCode *mapped_code_new_file(const TaskRecord *record, uint64_t mount_namespace) {
    g_autofree char *trimmed = strchr(record->text, ')') ? g_strdup(record->text) : NULL;
    if (trimmed)
        procfs_trim_deleted(trimmed);
    MappedCode *code = mapped_code_new(IMAGE_UNVERIFIED, trimmed ? trimmed : record->text);
    code->state = MAPPED_CODE_UNCHECKED;
    code->start = record->map.start;
    code->end = record->map.end;
    code->offset = record->map.offset;
    code->device = record->map.device;
    code->inode = record->map.inode;
    code->mapped_ns = record->time_ns;
    code->mount_namespace = mount_namespace;
    return code;
}

MappedCode *mapped_code_new_doubted(const MappedCode *code, pid_t pid, uint64_t since_ns) {
    TaskRecord record = {
        .time_ns = since_ns,
        .text = code->path,
        .map = {code->start, code->end, code->offset, code->device, code->inode, false},
    };
    MappedCode *copy = mapped_code_new_file(&record, code->mount_namespace);
    copy->pid = pid;
    copy->doubted = true;
    copy->movable = code->movable;
    copy->permanent = code->permanent;
    return copy;
}

MappedCode *mapped_code_ref(MappedCode *code) {
    code->references++;
    return code;
}

void mapped_code_unref(MappedCode *code) {
    if (!code || --code->references > 0)
        return;
    count_holder(code, -1);
    g_clear_pointer(&code->path, g_ref_string_release);
    mapped_code_unref(code->stands_for);
    g_free(code);
}

void mapped_code_become(MappedCode *code, const char *label) {
    count_holder(code, -1);
    g_clear_pointer(&code->path, g_ref_string_release);
    code->path = label ? g_ref_string_new_intern(label) : NULL;
    code->kind = label ? IMAGE_LABEL : IMAGE_UNKNOWN;
    code->state = MAPPED_CODE_SETTLED;
    code->inode = 0;
}

ImageId mapped_code_image_id(const MappedCode *code) {
    if (image_kind_has_index(code->kind))
        return code->id;
    g_autofree char *name =
        g_strdup_printf("%" G_GINT64_MODIFIER "x %s", code->inode, code->path ? code->path : "");
    return image_id_derive(code->kind, name, strlen(name));
}
