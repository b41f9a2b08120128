#include "lib/store/marks.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/store/image_quota.h"

#define USER_PREFIX "user-"
#define CLAIMED "names"

static char *path_of(const ImageId *id, const char *word) {
    return g_strconcat(STORE_MARKS "/", image_id_text(id).text, ".", word, NULL);
}

bool mark_exists(int store_fd, const ImageId *id, const char *word) {
    g_autofree char *path = path_of(id, word);
    return faccessat(store_fd, path, F_OK, AT_EACCESS) == 0;
}

bool mark_set(int store_fd, const ImageId *id, const char *word) {
    g_autofree char *path = path_of(id, word);
    auto_fd int fd =
        openat(store_fd, path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, STORE_FILE_MODE);
    return fd >= 0 && futimens(fd, NULL) == 0;
}

bool mark_clear(int store_fd, const ImageId *id, const char *word) {
    g_autofree char *path = path_of(id, word);
    return mark_exists(store_fd, id, word) && unlinkat(store_fd, path, 0) == 0;
}

const char *mark_parse(const char *name, ImageId *id) {
    const char *dot = strchr(name, '.');
    g_autofree char *text = dot ? g_strndup(name, (size_t)(dot - name)) : NULL;
    return text && image_id_parse(text, id) ? dot + 1 : NULL;
}

void mark_user(int store_fd, const ImageId *id, uid_t user) {
    g_autofree char *word = g_strdup_printf(USER_PREFIX "%u", user);
    mark_set(store_fd, id, word);
}

bool mark_parse_user(const char *word, uid_t *user) {
    guint64 number;
    if (!g_str_has_prefix(word, USER_PREFIX) ||
        !g_ascii_string_to_unsigned(word + strlen(USER_PREFIX), 10, 0, UINT32_MAX, &number, NULL))
        return false;
    *user = (uid_t)number;
    return true;
}

bool mark_is_claimed(int store_fd, const ImageId *id) {
    return mark_exists(store_fd, id, CLAIMED);
}

bool mark_claim(int store_fd, const ImageId *id, const ImageId *names, bool is_proven) {
    g_autofree char *own = g_strconcat(CLAIMED "-", image_id_text(names).text, NULL);
    if (mark_exists(store_fd, id, own))
        return true;
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    bool is_locked = image_quota_lock(&quota, store_fd, false, NULL);
    if (!is_proven &&
        (!is_locked || mark_is_claimed(store_fd, id) || mark_exists(store_fd, id, MARK_DROPPED) ||
         mark_exists(store_fd, id, MARK_LOST)))
        return mark_exists(store_fd, id, own);
    return (mark_set(store_fd, id, CLAIMED) && mark_set(store_fd, id, own)) || is_proven;
}

bool mark_claim_stripped(int store_fd, const ImageId *id, const ImageId *names, bool is_proven) {
    g_autofree char *own = g_strconcat("stripped-", image_id_text(names).text, NULL);
    if (mark_exists(store_fd, id, own))
        return true;
    if (!is_proven &&
        (mark_exists(store_fd, id, MARK_DROPPED) || mark_exists(store_fd, id, MARK_LOST)))
        return false;
    mark_set(store_fd, id, own);
    return true;
}
