/* New builds, new programs and restarts. Whatever is first sampled in the range is a newcomer until
 * earlier history shows it. Of that history only the tables are read, and no counts. */
#include <math.h>

#include "lib/base/hash.h"
#include "lib/findings/inquiry.h"
#include "lib/views/changes.h"

#define LEAST_SAMPLES 30
#define LEAST_SURPRISE 20  /* -log of the chance that something was there all along, unsampled */
#define BUILD_LEAD_STEPS 5 /* a rise may follow its build by this many */
#define SAME_UPGRADE_NS (10 * NS_PER_MINUTE)

/* A command, or else a build. */
typedef struct {
    const char *host, *command;
    ImageId id;
} NewcomerKey;

typedef struct {
    NewcomerKey key;
    Presence presence;
    const Series *series; /* that had most of its samples */
    double most_samples, seconds;
    const char *path; /* of the build, or of the command's program */
    bool is_known, has_predecessor, is_reported;
} Newcomer;

typedef struct {
    Inquiry *inquiry;
    GPtrArray *all;      /* Newcomer * */
    GHashTable *by_key;  /* a set of them */
    GHashTable *earlier; /* a host's name -> the nanoseconds of its history before the activity */
    int64_t straddling_from_ns; /* the start of the parts that reach into the activity */
    TimeRange range;            /* that is being walked */
} Novelty;

static guint key_hash(const void *key) {
    return hash_bytes(key, sizeof(NewcomerKey));
}

static gboolean key_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(NewcomerKey)) == 0;
}

static Newcomer *meet(Novelty *novelty, NewcomerKey key, const Series *series, Presence presence,
                      const char *path) {
    Newcomer *newcomer = g_hash_table_lookup(novelty->by_key, &key);
    if (!newcomer) {
        newcomer = g_memdup2(&(Newcomer){key, .presence = NO_PRESENCE}, sizeof(Newcomer));
        g_ptr_array_add(novelty->all, newcomer);
        g_hash_table_add(novelty->by_key, newcomer);
    }
    presence_add(&newcomer->presence, presence);
    if (presence.samples > newcomer->most_samples) {
        newcomer->most_samples = presence.samples;
        newcomer->series = series;
        newcomer->path = path;
    }
    return newcomer;
}

static void meet_all(Novelty *novelty) {
    const Activity *activity = novelty->inquiry->activity;
    for (guint i = 0; i < activity->series->len; i++) {
        const Series *series = activity->series->pdata[i];
        const char *host = series->key.host->name;
        if (!series->key.command || series->presence.samples <= 0)
            continue;
        Presence presence = series->presence;
        bool has_run = series->key.state == WAIT_NONE;
        presence.samples *= has_run;
        meet(novelty, (NewcomerKey){host, .command = series->key.command}, series, presence,
             series->app)
            ->seconds += has_run ? series->seconds : 0;
        for (guint u = 0; u < series->images->len; u++) {
            const ImageUse *use = &g_array_index(series->images, ImageUse, u);
            meet(novelty, (NewcomerKey){host, .id = use->id}, series, use->presence, use->path);
        }
    }
}

static bool are_namesakes(const char *a, const char *b) {
    g_autofree char *x = pairing_image_name(a), *y = pairing_image_name(b);
    return g_str_equal(x, y);
}

/* Whether the owner ran another build of that name before that step, and not this one. */
static bool replaces(const Owner *owner, const ImageUse *build, uint32_t step) {
    bool had_other = false;
    for (guint m = 0; m < owner->members->len; m++) {
        const GArray *uses = ((const Series *)owner->members->pdata[m])->images;
        for (guint u = 0; u < uses->len; u++) {
            const ImageUse *use = &g_array_index(uses, ImageUse, u);
            if (use->presence.first < step && image_id_equal(&use->id, &build->id))
                return false;
            had_other |= use->presence.first < step && are_namesakes(use->path, build->path);
        }
    }
    return had_other;
}

static const Owner *command_owner(const Inquiry *inquiry, const SeriesKey *series) {
    OwnerKey key = owner_key(series, OWNER_COMMAND, series->command);
    key.state = WAIT_NONE;
    return owners_find(inquiry->owners, &key);
}

/* Leaves only those that may be new, and returns them. */
static GPtrArray *sift(Novelty *novelty) {
    const Inquiry *inquiry = novelty->inquiry;
    GPtrArray *left = g_ptr_array_new();
    for (guint i = 0; i < novelty->all->len; i++) {
        Newcomer *newcomer = novelty->all->pdata[i];
        newcomer->is_known |= newcomer->presence.first < inquiry->first_step ||
                              newcomer->presence.samples < LEAST_SAMPLES;
        if (!newcomer->is_known)
            g_ptr_array_add(left, newcomer);
    }
    return left;
}

typedef struct {
    Novelty *novelty;
    GHashTable *by_path; /* a path -> a GPtrArray of the newcomers that have it */
} Walk;

static void note_known(const Walk *walk, NewcomerKey key, const char *path) {
    Newcomer *same = g_hash_table_lookup(walk->novelty->by_key, &key);
    if (same)
        same->is_known = true;
    const GPtrArray *others = path ? g_hash_table_lookup(walk->by_path, path) : NULL;
    for (guint i = 0; others && i < others->len; i++) {
        Newcomer *other = others->pdata[i];
        if (other->key.host != key.host || !other->key.command != !key.command)
            continue;
        other->is_known |= key.command != NULL;
        other->has_predecessor = true;
    }
}

/* A task that was stored without its command stands for every command of its program. */
static bool visit_tables(const HistoryPart *part, void *data, G_GNUC_UNUSED GError **error) {
    const Walk *walk = data;
    Novelty *novelty = walk->novelty;
    GHashTable *strings = novelty->inquiry->summary->strings;
    const Manifest *manifest = part->manifest;
    const char *host = text_set_intern(strings, manifest_host(manifest, 0)->name);
    int64_t start_ns = novelty->inquiry->activity->start_ns;
    uint64_t ns = GPOINTER_TO_SIZE(g_hash_table_lookup(novelty->earlier, host));
    bool straddles = false;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        straddles |= slice->start_ns >= start_ns;
        if (part->wanted[i] && !part->is_counted && slice->start_ns >= novelty->range.since_ns)
            ns += slice->duration_ns;
    }
    g_hash_table_insert(novelty->earlier, (char *)host, GSIZE_TO_POINTER(ns));
    if (straddles)
        novelty->straddling_from_ns =
            MIN(novelty->straddling_from_ns, part_summary(part->part)->first_start_ns);
    for (uint32_t i = 0; !straddles && i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        g_autofree char *command = task_command(task, COMMAND_BRIEF);
        const char *known = command ? g_hash_table_lookup(strings, command) : NULL;
        note_known(walk, (NewcomerKey){host, .command = known ?: ""},
                   task->command ? NULL : task->app);
    }
    for (uint32_t i = 0; !straddles && i < manifest->images->len; i++) {
        const ImageEntry *image = manifest_image(manifest, i);
        for (guint p = 0; p < image->paths->len; p++)
            if (image->kind == IMAGE_FILE || image->kind == IMAGE_KERNEL)
                note_known(walk, (NewcomerKey){host, .id = image->id}, image->paths->pdata[p]);
    }
    return true;
}

/* The tables of such a part list what ran later too, so its counts must tell. */
static bool read_straddling(const Walk *walk, const Query *query, GError **error) {
    const Inquiry *inquiry = walk->novelty->inquiry;
    TimeRange range = {walk->novelty->straddling_from_ns, inquiry->activity->start_ns};
    if (range.since_ns >= range.until_ns)
        return true;
    ActivityRequest request = {query, inquiry->summary->strings, range,
                               span_ns((Span){range.since_ns, range.until_ns}),
                               .event = inquiry->summary->event};
    g_autoptr(Activity) activity = activity_read(&request, error);
    for (guint i = 0; activity && i < activity->series->len; i++) {
        const Series *series = activity->series->pdata[i];
        const char *host = series->key.host->name;
        note_known(walk, (NewcomerKey){host, .command = series->key.command ?: ""}, NULL);
        for (guint u = 0; u < series->images->len; u++) {
            const ImageUse *use = &g_array_index(series->images, ImageUse, u);
            note_known(walk, (NewcomerKey){host, .id = use->id}, use->path);
        }
    }
    return activity != NULL;
}

/* All that ran on a host counts, whatever was selected, and whatever thinning kept. */
static bool read_earlier(Novelty *novelty, TimeRange range, GError **error) {
    const Inquiry *inquiry = novelty->inquiry;
    g_autoptr(GPtrArray) left = sift(novelty);
    if (left->len == 0 || range.until_ns <= inquiry->stored.from_ns)
        return true;
    g_autoptr(GHashTable) by_path =
        g_hash_table_new_full(hash_text, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < left->len; i++) {
        char *path = (char *)((Newcomer *)left->pdata[i])->path;
        if (path && !g_hash_table_contains(by_path, path))
            g_hash_table_insert(by_path, path, g_ptr_array_new());
        if (path)
            g_ptr_array_add(g_hash_table_lookup(by_path, path), left->pdata[i]);
    }
    const Selection *own = &inquiry->query->selection;
    Query query = {.selection = {own->stores, .range = range, .saved = own->saved,
                                 .by_minute = true, .totals = TOTALS_BY_HOUR,
                                 .ignores_processes = true}};
    Walk walk = {novelty, by_path};
    bool is_latest = range.until_ns == inquiry->activity->start_ns;
    novelty->range = range;
    return history_walk(&query.selection, visit_tables, &walk, &SPAN_EMPTY, NULL, error) &&
           (!is_latest || read_straddling(&walk, &query, error));
}

static void find_predecessors(Novelty *novelty, const GPtrArray *left) {
    for (guint i = 0; i < left->len; i++) {
        Newcomer *build = left->pdata[i];
        if (build->key.command || build->has_predecessor)
            continue;
        build->has_predecessor = replaces(command_owner(novelty->inquiry, &build->series->key),
                                          &(ImageUse){build->key.id, build->path, build->presence},
                                          build->presence.first);
        for (guint j = 0; !build->has_predecessor && j < novelty->all->len; j++) {
            const Newcomer *other = novelty->all->pdata[j];
            build->has_predecessor = !other->key.command && other->key.host == build->key.host &&
                                     other->path == build->path &&
                                     other->presence.first < build->presence.first;
        }
    }
}

/* For how long it is known to have been absent; 0 if that may be chance, or is too short to tell.
 */
static uint64_t absence_ns(const Novelty *novelty, const Newcomer *newcomer) {
    const Inquiry *inquiry = novelty->inquiry;
    if (!newcomer || newcomer->is_known)
        return 0;
    const HostActivity *host = newcomer->series->key.host;
    uint32_t first = newcomer->presence.first, n_steps = inquiry->activity->n_steps;
    double before =
        (double)GPOINTER_TO_SIZE(g_hash_table_lookup(novelty->earlier, host->name)) / NS_PER_SECOND;
    double range = host_seconds(host, WAIT_NONE, inquiry->first_step, n_steps);
    bool has_history = before + host_seconds(host, WAIT_NONE, 0, inquiry->first_step) >= range;
    before += host_seconds(host, WAIT_NONE, 0, first);
    double after = host_seconds(host, WAIT_NONE, first, n_steps);
    bool can_tell = newcomer->key.command ? has_history || before * NS_PER_SECOND >= NS_PER_DAY
                                          : newcomer->has_predecessor;
    return can_tell && after > 0 &&
                   newcomer->presence.samples * log1p(before / after) >= LEAST_SURPRISE
               ? (uint64_t)(before * NS_PER_SECOND)
               : 0;
}

static bool leads_to(uint32_t step, const Episode *episode) {
    return step + BUILD_LEAD_STEPS >= episode->from && step <= episode->from + NEAR_STEPS;
}

/* The build that the owner changed to as the episode began. For a job, any new one that it ran. */
static void attach_build(Novelty *novelty, Candidate *candidate, const Owner *owner) {
    Finding *finding = &candidate->finding;
    const Episode *episode = &candidate->episode;
    double most = 0;
    for (guint m = 0; m < owner->members->len; m++) {
        const GArray *uses = ((const Series *)owner->members->pdata[m])->images;
        for (guint u = 0; u < uses->len; u++) {
            const ImageUse *use = &g_array_index(uses, ImageUse, u);
            if (!leads_to(use->presence.first, episode))
                continue;
            Newcomer *build =
                g_hash_table_lookup(novelty->by_key, &(NewcomerKey){finding->host, .id = use->id});
            bool is_new = absence_ns(novelty, build) && leads_to(build->presence.first, episode);
            if (!is_new && (finding->kind != FINDING_WAIT_RISE && finding->was_idle))
                continue;
            if (use->presence.samples < LEAST_SAMPLES ||
                (!is_new && !replaces(owner, use, use->presence.first)))
                continue;
            finding->n_others += finding->build && !build->is_reported;
            build->is_reported = true;
            if (use->presence.samples > most) {
                most = use->presence.samples;
                finding->build = use->path;
                finding->build_id = use->id;
            }
        }
    }
}

/* Whether the processes that did nearly all the work ended as the episode began, and later ones
 * took over. */
static bool has_restarted(const Inquiry *inquiry, const Owner *owner, const Episode *episode) {
    double ended = 0, kept = 0, started = 0;
    int64_t latest_old_ms = INT64_MIN, latest_new_ms = INT64_MIN;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, inquiry->activity->processes);
    for (void *key; g_hash_table_iter_next(&iter, &key, NULL);) {
        const ProcessUse *process = key;
        Presence at = process->presence;
        const SeriesKey *series = &process->series->key;
        if (series->command != owner->key.name || command_owner(inquiry, series) != owner)
            continue;
        double rate = at.samples / (at.last - at.first + 1);
        if (leads_to(at.first, episode) &&
            at.last >= episode->from + MIN(NEAR_STEPS, episode->to - episode->from - 1)) {
            started += rate;
            latest_new_ms = MAX(latest_new_ms, process->born_ms);
        } else if (at.first + BUILD_LEAD_STEPS < episode->from && leads_to(at.last, episode)) {
            ended += rate;
            latest_old_ms = MAX(latest_old_ms, process->born_ms);
        } else if (at.first < episode->from && at.last > episode->from) {
            kept += rate;
        }
    }
    return ended > 4 * kept && ended >= started / 100 && started > 0 &&
           latest_new_ms >= latest_old_ms;
}

static void attach(Novelty *novelty, Candidate *candidate) {
    const Inquiry *inquiry = novelty->inquiry;
    Finding *finding = &candidate->finding;
    OwnerKey key = candidate->owner->key;
    key.state = WAIT_NONE;
    const Owner *owner = owners_find(inquiry->owners, &key);
    if (!owner)
        return;
    attach_build(novelty, candidate, owner);
    finding->has_restarted = !finding->build && key.kind == OWNER_COMMAND &&
                             finding->n_times == 1 &&
                             has_restarted(inquiry, owner, &candidate->episode);
    for (guint m = 0; m < owner->members->len; m++) {
        const char *command = ((const Series *)owner->members->pdata[m])->key.command;
        Newcomer *program =
            g_hash_table_lookup(novelty->by_key, &(NewcomerKey){finding->host, .command = command});
        uint32_t first = program->presence.first;
        if (finding->n_times == 1 && (first + BUILD_LEAD_STEPS < candidate->episode.from ||
                                      first >= episode_measured_to(&candidate->episode)))
            continue;
        program->is_reported = true;
        if (command == finding->command && leads_to(first, &candidate->episode))
            finding->unseen_ns = absence_ns(novelty, program);
    }
}

/* Builds of one upgrade are one finding, and so are the new programs of one parent or moment. */
static bool join_earlier(const Inquiry *inquiry, guint from, const Candidate *new) {
    const Finding *b = &new->finding;
    for (guint i = from; i < inquiry->candidates->len; i++) {
        Finding *a = &inquiry_candidate(inquiry, i)->finding;
        bool are_near = (uint64_t)ABS(a->span.from_ns - b->span.from_ns) <=
                        MIN(SAME_UPGRADE_NS, 10 * inquiry->activity->step_ns);
        bool are_kin = b->build ? a->build == b->build : a->parent && a->parent == b->parent;
        if (a->kind == b->kind && a->host == b->host &&
            (are_kin || (are_near && (b->build || a->unit == b->unit)))) {
            a->n_others++;
            return true;
        }
    }
    return false;
}

static void add_newcomer(Novelty *novelty, guint first_added, const Newcomer *newcomer) {
    Inquiry *inquiry = novelty->inquiry;
    uint64_t absent_ns = absence_ns(novelty, newcomer);
    bool is_program = newcomer->key.command != NULL;
    if (newcomer->is_reported || !absent_ns || (is_program && newcomer->seconds < 1))
        return;
    const Owner *owner = command_owner(inquiry, &newcomer->series->key);
    uint32_t first = newcomer->presence.first;
    Episode episode = {first, newcomer->presence.last + 1, first - MIN(first, 16), first,
                       .is_lasting = !is_program};
    double earlier = 0;
    for (guint m = 0; m < owner->members->len; m++)
        earlier += series_seconds(owner->members->pdata[m], episode.base_from, first);
    episode.was_idle = earlier == 0;
    Candidate candidate =
        inquiry_make_candidate(inquiry, is_program ? FINDING_NEW_PROGRAM : FINDING_NEW_BUILD, owner,
                               &episode, newcomer->series);
    candidate.finding.build = is_program ? NULL : newcomer->path;
    candidate.finding.build_id = newcomer->key.id;
    candidate.finding.unseen_ns = is_program ? absent_ns : 0;
    candidate.finding.used_seconds = newcomer->seconds;
    if (!join_earlier(inquiry, first_added, &candidate))
        g_array_append_val(inquiry->candidates, candidate);
}

static int compare_samples(const void *a, const void *b) {
    return ORDER((*(Newcomer *const *)b)->presence.samples,
                 (*(Newcomer *const *)a)->presence.samples);
}

bool inquiry_find_novelties(Inquiry *inquiry, GError **error) {
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_key = g_hash_table_new(key_hash, key_equal);
    g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
    Novelty novelty = {inquiry, all, by_key, earlier, .straddling_from_ns = TIME_LATEST};
    meet_all(&novelty);
    /* The day before has nearly everything, and then the rest need not be read. */
    int64_t start_ns = inquiry->activity->start_ns, day_before_ns = start_ns - (int64_t)NS_PER_DAY;
    if (!read_earlier(&novelty, (TimeRange){day_before_ns, start_ns}, error) ||
        !read_earlier(&novelty, (TimeRange){TIME_EARLIEST, day_before_ns}, error))
        return false;
    g_autoptr(GPtrArray) left = sift(&novelty);
    find_predecessors(&novelty, left);
    guint n_changes = inquiry->candidates->len;
    for (guint i = 0; i < n_changes; i++)
        if (candidate_is_change(inquiry_candidate(inquiry, i)))
            attach(&novelty, inquiry_candidate(inquiry, i));
    g_ptr_array_sort(left, compare_samples);
    for (guint i = 0; i < left->len; i++)
        add_newcomer(&novelty, n_changes, left->pdata[i]);
    return true;
}
