#include "daemon/tracking/mapped_code.h"

#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"

static void release_image(MappedCode *code) {
    if (code->held_images)
        held_images_count(g_steal_pointer(&code->held_images), &code->id, -1);
}

void mapped_code_identify(MappedCode *code, ImageKind kind, const ImageId *id,
                          HeldImages *held_images) {
    held_images_count(held_images, id, 1);
    release_image(code);
    code->kind = kind;
    code->id = *id;
    code->held_images = held_images;
}

void mapped_code_unidentify(MappedCode *code) {
    release_image(code);
    code->kind = IMAGE_UNVERIFIED;
    code->check.state = MAPPED_CODE_UNCHECKED;
    code->base = 0;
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
    code->runtime = runtime_kind_of_path(code->path);
    code->check.state = MAPPED_CODE_UNCHECKED;
    code->mapping.start = record->map.start;
    code->mapping.end = record->map.end;
    code->mapping.offset = record->map.offset;
    code->mapping.device = record->map.device;
    code->mapping.inode = record->map.inode;
    code->mapping.time_ns = record->time_ns;
    code->mapping.mount_namespace = mount_namespace;
    return code;
}

MappedCode *mapped_code_new_doubted(const MappedCode *code, pid_t pid, uint64_t since_ns) {
    TaskRecord record = {
        .time_ns = since_ns,
        .text = code->path,
        .map = {code->mapping.start, code->mapping.end, code->mapping.offset, code->mapping.device,
                code->mapping.inode, false},
    };
    MappedCode *copy = mapped_code_new_file(&record, code->mapping.mount_namespace);
    copy->use.pid = pid;
    copy->check.doubted = true;
    copy->moves.movable = code->moves.movable;
    copy->moves.permanent = code->moves.permanent;
    return copy;
}

MappedCode *mapped_code_ref(MappedCode *code) {
    code->references++;
    return code;
}

void mapped_code_unref(MappedCode *code) {
    if (!code || --code->references > 0)
        return;
    release_image(code);
    g_clear_pointer(&code->path, g_ref_string_release);
    mapped_code_unref(code->moves.stands_for);
    g_free(code);
}

void mapped_code_become(MappedCode *code, const char *label) {
    release_image(code);
    g_clear_pointer(&code->path, g_ref_string_release);
    code->path = label ? g_ref_string_new_intern(label) : NULL;
    code->kind = label ? IMAGE_LABEL : IMAGE_UNKNOWN;
    code->check.state = MAPPED_CODE_SETTLED;
    code->mapping.inode = 0;
}

int64_t mapped_code_wall_ns(const MappedCode *code) {
    return kernel_wall_ns() - (int64_t)(kernel_monotonic_ns() - code->mapping.time_ns);
}

ImageId mapped_code_image_id(const MappedCode *code) {
    if (image_kind_has_index(code->kind))
        return code->id;
    g_autofree char *name = g_strdup_printf("%" G_GINT64_MODIFIER "x %s", code->mapping.inode,
                                            code->path ? code->path : "");
    return image_id_derive(code->kind, name, strlen(name));
}
