#include "daemon/config/link_targets.h"

#include <glob.h>
#include <stdlib.h>

#include "kernel-interface/kernel.h"

#define WILDCARDS "*?["
#define TARGETS_MAX 256 /* of one glob */
#define PATIENCE_US (250 * G_TIME_SPAN_MILLISECOND)
#define LEAST_INTERVAL_US (100 * G_TIME_SPAN_MILLISECOND)
#define INTERVAL_PER_COST 200

struct LinkTargets {
    GStrv globs;
    GPtrArray *targets;   /* for each glob, a GPtrArray of char *, oldest first */
    GAsyncQueue *answers; /* from the thread that is looking; NULL if none is */
    gint64 due_us;
};

typedef struct {
    GStrv globs;
    GAsyncQueue *answers;
} Look;

static char *glob_join(const char *literal, const char *tail) {
    GString *glob = g_string_new(NULL);
    for (; *literal; literal++) {
        if (strchr(WILDCARDS "\\", *literal))
            g_string_append_c(glob, '\\');
        g_string_append_c(glob, *literal);
    }
    return g_string_free(g_string_append(glob, tail), FALSE);
}

/* Returns whether `head` matches any file. */
static bool follow_head(const char *head, const char *tail, GPtrArray *found) {
    glob_t files = {0};
    bool exists = glob(head, 0, NULL, &files) == 0;
    for (size_t i = 0; exists && i < MIN(files.gl_pathc, TARGETS_MAX); i++) {
        g_autofree char *real = realpath(files.gl_pathv[i], NULL);
        if (real && !g_str_equal(real, files.gl_pathv[i]))
            g_ptr_array_add(found, glob_join(real, tail));
    }
    globfree(&files);
    return exists;
}

/* By the longest start of the glob that exists and ends in a plain name. So a link that only a
 * final wildcard matches, such as one from a program's folder to /usr/bin, is not followed. */
static GPtrArray *follow(const char *glob) {
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *head = g_strdup(glob);
    while (*head == '/') {
        char *last = strrchr(head, '/');
        if (!strpbrk(last, WILDCARDS) && follow_head(head, glob + strlen(head), found))
            break;
        *last = '\0';
    }
    return found;
}

static GPtrArray *follow_all(char *const *globs) {
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (; *globs; globs++)
        g_ptr_array_add(all, follow(*globs));
    return all;
}

LinkTargets *link_targets_new(char *const *globs) {
    LinkTargets *self = g_new(LinkTargets, 1);
    *self = (LinkTargets){g_strdupv((char **)globs), follow_all(globs), .due_us = G_MAXINT64};
    for (; *globs; globs++)
        if (**globs == '/')
            self->due_us = 0;
    return self;
}

void link_targets_free(LinkTargets *self) {
    g_strfreev(self->globs);
    g_ptr_array_unref(self->targets);
    g_clear_pointer(&self->answers, g_async_queue_unref);
    g_free(self);
}

const GPtrArray *link_targets_of(const LinkTargets *self, guint index) {
    return self->targets->pdata[index];
}

static void *look_run(void *data) {
    g_autofree Look *look = data;
    g_async_queue_push(look->answers, follow_all(look->globs));
    g_async_queue_unref(look->answers);
    g_strfreev(look->globs);
    return NULL;
}

/* Returns the answer if it comes in time. Otherwise it stays awaited. */
static GPtrArray *look_in_thread(LinkTargets *self) {
    GAsyncQueue *answers = g_async_queue_new_full((GDestroyNotify)g_ptr_array_unref);
    Look *look = g_new(Look, 1);
    *look = (Look){g_strdupv(self->globs), answers};
    g_autoptr(GThread) thread = NULL;
    self->answers = g_async_queue_ref(answers);
    if ((thread = g_thread_try_new("links", look_run, look, NULL)))
        return g_async_queue_timeout_pop(answers, PATIENCE_US);
    g_clear_pointer(&self->answers, g_async_queue_unref);
    g_async_queue_unref(answers);
    g_strfreev(look->globs);
    g_free(look);
    return NULL;
}

static bool add_new(GPtrArray *known, const GPtrArray *found) {
    bool added = false;
    for (guint i = 0; i < found->len; i++) {
        if (g_ptr_array_find_with_equal_func(known, found->pdata[i], g_str_equal, NULL))
            continue;
        if (known->len == TARGETS_MAX)
            g_ptr_array_remove_index(known, 0);
        g_ptr_array_add(known, g_strdup(found->pdata[i]));
        added = true;
    }
    return added;
}

bool link_targets_refresh(LinkTargets *self) {
    gint64 start_us = kernel_timer_us();
    g_autoptr(GPtrArray) found = NULL;
    if (self->answers) {
        found = g_async_queue_try_pop(self->answers);
    } else if (start_us >= self->due_us) {
        found = look_in_thread(self);
        gint64 cost_us = kernel_timer_us() - start_us;
        self->due_us =
            start_us + CLAMP(cost_us * INTERVAL_PER_COST, LEAST_INTERVAL_US, G_TIME_SPAN_SECOND);
    }
    if (!found)
        return false;
    g_clear_pointer(&self->answers, g_async_queue_unref);
    bool moved = false;
    for (guint i = 0; i < found->len; i++)
        moved |= add_new(self->targets->pdata[i], found->pdata[i]);
    return moved;
}
