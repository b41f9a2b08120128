#include "tools/push/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "tools/cli/cli.h"

/* The file is a GVariant as text: an array for each of the three sets. */
#define STRETCH_TYPE "(sssttxx)"
#define SET_TYPE "a" STRETCH_TYPE
#define STATE_TYPE "(" SET_TYPE SET_TYPE SET_TYPE ")"
#define STATE_MAX_BYTES (64 * MIB)
#define FOLDER_REMEDY "; name a folder that this user may write with --state"

static void decode(GVariant *all, size_t index, GArray *set) {
    g_autoptr(GVariant) items = g_variant_get_child_value(all, index);
    for (size_t i = 0; i < g_variant_n_children(items); i++) {
        Stretch s;
        g_variant_get_child(items, i, "(&s&s&sttxx)", &s.run, &s.host, &s.note, &s.first, &s.last,
                            &s.span.from_ns, &s.span.to_ns);
        s.run = g_intern_string(s.run);
        s.host = g_intern_string(s.host);
        s.note = g_intern_string(s.note);
        if (s.first <= s.last && !s.run[strspn(s.run, "0123456789abcdef")])
            g_array_append_val(set, s);
    }
}

static GVariant *encode(const GArray *set) {
    GVariantBuilder items;
    g_variant_builder_init(&items, G_VARIANT_TYPE(SET_TYPE));
    for (guint i = 0; i < set->len; i++) {
        const Stretch *s = stretches_at(set, i);
        g_variant_builder_add(&items, STRETCH_TYPE, s->run, s->host, s->note, s->first, s->last,
                              s->span.from_ns, s->span.to_ns);
    }
    return g_variant_builder_end(&items);
}

static bool load(PushState *state, GError **error) {
    auto_fd int fd = file_open_regular(state->folder_fd, state->name);
    g_autofree char *text = fd < 0 ? NULL : fd_read_all(fd, STATE_MAX_BYTES, NULL);
    if (!text)
        return errno == ENOENT ||
               FAIL_ERRNO(error, "cannot read %s/%s", state->folder, state->name);
    g_autoptr(GVariant) all =
        g_utf8_validate(text, -1, NULL)
            ? g_variant_parse(G_VARIANT_TYPE(STATE_TYPE), text, NULL, NULL, NULL)
            : NULL;
    if (!all) {
        cli_warning("%s/%s is damaged, so every sealed epoch is sent again; each sample still "
                    "counts once",
                    state->folder, state->name);
        return true;
    }
    decode(all, 0, state->newest);
    decode(all, 1, state->owed);
    decode(all, 2, state->settled);
    return true;
}

static bool lock(PushState *state, GError **error) {
    g_autofree char *name = g_strconcat(state->name, ".lock", NULL);
    if (g_mkdir_with_parents(state->folder, 0700) < 0 ||
        (state->folder_fd = folder_open(AT_FDCWD, state->folder)) < 0 ||
        (state->lock_fd =
             openat(state->folder_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) < 0)
        return FAIL(error, ERROR_FAILED, "cannot keep state in %s: %s" FOLDER_REMEDY, state->folder,
                    g_strerror(errno));
    if (flock(state->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        cli_notice("waiting for another push of this store to end");
    return flock(state->lock_fd, LOCK_EX) == 0 ||
           FAIL_ERRNO(error, "cannot lock %s/%s", state->folder, name);
}

/* The id is kept in the lock file. */
static bool load_id(PushState *state, GError **error) {
    if (state->newest->len > 0 && pread(state->lock_fd, state->id, sizeof state->id - 1, 0) > 0)
        return true;
    g_autofree char *id = g_uuid_string_random();
    size_t length = g_strlcpy(state->id, id, sizeof state->id);
    return pwrite(state->lock_fd, id, length, 0) == (ssize_t)length ||
           FAIL_ERRNO(error, "cannot write in %s", state->folder);
}

PushState *push_state_open(const char *folder, const char *store, const char *destination,
                           GError **error) {
    g_autofree char *real_store = realpath(store, NULL);
    g_autofree char *pair = g_strjoin("\n", real_store ?: store, destination, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, pair, -1);
    g_autoptr(PushState) state = g_new(PushState, 1);
    *state = (PushState){.newest = stretches_new(),
                         .owed = stretches_new(),
                         .settled = stretches_new(),
                         .folder_fd = -1,
                         .lock_fd = -1,
                         .folder = g_strdup(folder),
                         .name = g_strndup(hash, 16)};
    bool is_ready = lock(state, error) && load(state, error) && load_id(state, error);
    return is_ready ? g_steal_pointer(&state) : NULL;
}

void push_state_free(PushState *state) {
    if (!state)
        return;
    g_array_unref(state->newest);
    g_array_unref(state->owed);
    g_array_unref(state->settled);
    fd_clear(&state->folder_fd);
    fd_clear(&state->lock_fd);
    g_free(state->folder);
    g_free(state->name);
    g_free(state);
}

/* The last slice seen before. A daemon that finds its store empty numbers from 1 again. */
static Stretch find_cursor(const PushState *state, const GArray *held) {
    Stretch start = {.last = 0, .span.to_ns = TIME_EARLIEST};
    if (state->newest->len == 0)
        return start;
    const Stretch *newest = stretches_at(state->newest, 0), *oldest = stretches_at(held, 0);
    bool continues = oldest->first > newest->last;
    for (guint i = 0; i < held->len; i++)
        continues |= stretches_at(held, i)->run == newest->run;
    if (newest->span.to_ns <= oldest->span.from_ns)
        start.span.to_ns = newest->span.to_ns;
    return continues ? *newest : start;
}

void push_state_see(PushState *state, const GArray *held) {
    if (held->len == 0)
        return;
    g_autoptr(GArray) fresh = stretches_new();
    Stretch cursor = find_cursor(state, held);
    for (guint i = 0; i < held->len; i++) {
        const Stretch *next = stretches_at(held, i);
        if (next->first > cursor.last + 1) {
            /* Its run is not known, so it goes by the next one's; the note keeps the two apart. */
            Stretch hole = *next;
            hole.note = g_intern_string("unseen");
            hole.first = cursor.last + 1;
            hole.last = next->first - 1;
            hole.span = (Span){MIN(cursor.span.to_ns, next->span.from_ns), next->span.from_ns};
            stretches_add(fresh, &hole);
        }
        stretches_add(fresh, next);
        cursor = next->last > cursor.last ? *next : cursor;
    }
    stretches_remove_all(fresh, state->settled);
    stretches_remove_all(fresh, state->owed);
    stretches_add_all(state->owed, fresh);

    g_autoptr(GArray) gone = stretches_without(state->settled, held);
    stretches_remove_all(state->settled, gone);
    g_array_set_size(state->newest, 0);
    stretches_add(state->newest, stretches_at(held, held->len - 1));
}

static GArray *unsettled(const PushState *state, const GArray *stretches, const char *selection) {
    GArray *rest = stretches_new();
    stretches_add_all(rest, stretches);
    for (guint i = 0; i < state->settled->len; i++)
        if (g_str_equal(stretches_at(state->settled, i)->note, selection))
            stretches_remove(rest, stretches_at(state->settled, i));
    return rest;
}

void push_state_settle(PushState *state, const GArray *stretches, const char *selection) {
    g_autoptr(GArray) news = unsettled(state, stretches, selection);
    for (guint i = 0; i < news->len; i++)
        stretches_at(news, i)->note = g_intern_string(selection);
    stretches_add_all(state->settled, news);
    stretches_remove_all(state->owed, stretches);
}

bool push_state_has_sent(const PushState *state, const GArray *stretches, const char *selection) {
    g_autoptr(GArray) rest = unsettled(state, stretches, selection);
    return rest->len == 0;
}

bool push_state_save(const PushState *state, GError **error) {
    GVariant *sets[] = {encode(state->newest), encode(state->owed), encode(state->settled)};
    g_autoptr(GVariant) all = g_variant_ref_sink(g_variant_new_tuple(sets, G_N_ELEMENTS(sets)));
    g_autofree char *text = g_variant_print(all, FALSE);
    if (file_publish(state->folder_fd, state->name, text, strlen(text), 0600, error))
        return true;
    g_prefix_error(error, "%s: ", state->folder);
    return false;
}
