/* One change shows in the curves of several owners: a job's in those of its commands, its script,
 * that script's ancestors and its unit. Owners take turns, and each claims the steps of its series
 * that its episode accounts for. Jobs go first, then commands, and then whatever rose only in sum.
 */
#include <math.h>

#include "lib/findings/inquiry.h"

#define NEARLY_ALL 0.9

typedef struct {
    const Owner *owner;
    Episode episode;
} Change;

double inquiry_least_rise(const Inquiry *inquiry, const Owner *owner) {
    if (owner->key.state != WAIT_NONE)
        return owner->key.state == WAIT_RUNNABLE ? 1 : 0.5;
    const HostActivity *host = owner_host(owner);
    double watched = host_seconds(host, WAIT_NONE, inquiry->first_step, inquiry->activity->n_steps);
    return fmax(inquiry->selects_some ? 0.02 : 0.05, 0.01 * host->used_seconds / fmax(watched, 1));
}

/* A brief change must be higher than a long one. */
static bool matters(const Inquiry *inquiry, const Change *change, double least_rise) {
    const Episode *episode = &change->episode;
    bool is_long = (episode->to - episode->from) * inquiry->activity->step_ns >= 10 * NS_PER_MINUTE;
    if (inquiry->is_recorded && episode->was_idle && change->owner->key.state == WAIT_NONE)
        return false; /* the next stage of a build or a script */
    return episode->is_lasting || is_long || change->owner->key.state != WAIT_NONE ||
           episode_added(episode) >= 3 * least_rise;
}

static const char *nearest_parent(const Inquiry *inquiry, const Series *series) {
    const char *const *name = owners_lineage(inquiry->owners, &series->key);
    return *name == series->key.command ? name[1] : *name;
}

Candidate inquiry_make_candidate(const Inquiry *inquiry, FindingKind kind, const Owner *owner,
                                 const Episode *episode, const Series *series) {
    const Activity *activity = inquiry->activity;
    Span sampled = series->key.host->sampled;
    Finding finding = {kind,
                       {MAX(activity_time(activity, episode->from), sampled.from_ns),
                        MIN(activity_time(activity, episode->to), sampled.to_ns)},
                       episode->is_ongoing,
                       .host = owner->key.host,
                       .unit = series->key.unit,
                       .container = series->key.container,
                       .user = series->key.user,
                       .command = series->key.command,
                       .parent = nearest_parent(inquiry, series),
                       .scheduler = series_scheduler(&series->key),
                       .n_commands = 1,
                       .state = owner->key.state,
                       .before = episode->before,
                       .during = episode->during,
                       .was_idle = episode->was_idle,
                       .n_times = 1};
    return (Candidate){finding, owner, .episode = *episode};
}

/* Which of an owner's series added what. */
typedef struct {
    double total, unclaimed;
    double moved;      /* it only came from elsewhere: the command as a whole did not rise */
    const Series *top; /* the largest of the command that added most */
    double top_command;
    unsigned n_commands;
} Shares;

static double owner_added(const Owner *owner, const Episode *episode) {
    double added = 0;
    for (guint i = 0; i < owner->members->len; i++)
        added += series_added(owner->members->pdata[i], episode);
    return added;
}

/* The members of one command are neighbours. */
static Shares share_out(const Inquiry *inquiry, const Change *change, GHashTable *claims) {
    const GPtrArray *members = change->owner->members;
    Shares shares = {0};
    for (guint i = 0; i < members->len;) {
        const Series *largest = members->pdata[i];
        double sum = 0, most = 0;
        for (const char *command = largest->key.command;
             i < members->len && ((Series *)members->pdata[i])->key.command == command; i++) {
            const bool *claimed = g_hash_table_lookup(claims, members->pdata[i]);
            double added = series_added(members->pdata[i], &change->episode);
            sum += added;
            shares.unclaimed += claimed && claimed[change->episode.from] ? 0 : added;
            largest = added > most ? members->pdata[i] : largest;
            most = fmax(most, added);
        }
        shares.total += sum;
        if (sum <= 0)
            continue;
        shares.n_commands++;
        OwnerKey key = owner_key(&largest->key, OWNER_COMMAND, largest->key.command);
        if (change->owner->key.kind == OWNER_FAMILY)
            shares.moved += fmin(
                most,
                fmax(most - owner_added(owners_find(inquiry->owners, &key), &change->episode), 0));
        if (sum > shares.top_command) {
            shares.top_command = sum;
            shares.top = largest;
        }
    }
    return shares;
}

/* Whether a family within this one, which has a turn of its own, accounts for nearly all. */
static bool has_inner_family(const Inquiry *inquiry, const Change *change, const Shares *shares) {
    const SeriesKey *top = &shares->top->key;
    const char *const *lineage = owners_lineage(inquiry->owners, top);
    const char *own = change->owner->key.name;
    for (const char *name = top->command; name && name != own; name = *lineage++) {
        OwnerKey key = owner_key(top, OWNER_FAMILY, name);
        const Owner *inner = owners_find(inquiry->owners, &key);
        if (inner && inner->n_commands > 1 && inner->members->len < change->owner->members->len &&
            owner_added(inner, &change->episode) >= NEARLY_ALL * shares->total)
            return true;
    }
    return false;
}

/* A lasting change leaves its owner's later ones to be found. */
static void claim(const Inquiry *inquiry, const Change *change, GHashTable *claims) {
    const Episode *episode = &change->episode;
    uint32_t n_steps = inquiry->activity->n_steps;
    uint32_t from = episode->from - MIN(episode->from, NEAR_STEPS);
    uint32_t to = episode->is_lasting && !episode->was_idle ? episode->from + 2 * NEAR_STEPS
                  : episode->is_lasting                     ? episode_measured_to(episode)
                                                            : episode->to;
    for (guint i = 0; i < change->owner->members->len; i++) {
        Series *series = change->owner->members->pdata[i];
        if (series->presence.first >= to || series->presence.last < from)
            continue;
        bool *claimed = g_hash_table_lookup(claims, series);
        if (!claimed)
            g_hash_table_insert(claims, series, claimed = g_new0(bool, n_steps));
        for (uint32_t step = from; step < MIN(to, n_steps); step++)
            claimed[step] = true;
    }
}

static void consider(Inquiry *inquiry, const Change *change, GHashTable *claims) {
    const Owner *owner = change->owner;
    const Episode *episode = &change->episode;
    Shares shares = share_out(inquiry, change, claims);
    if (!shares.top || shares.unclaimed - shares.moved < shares.total / 2 ||
        (owner->key.kind == OWNER_FAMILY && has_inner_family(inquiry, change, &shares)))
        return;
    /* If one command's rise was within its own wander, so is that of its unit. */
    bool is_one_command = shares.top_command >= NEARLY_ALL * shares.total;
    if (is_one_command && owner->key.kind != OWNER_COMMAND && !episode->was_idle)
        return;
    claim(inquiry, change, claims);
    FindingKind kind = owner->key.state != WAIT_NONE ? FINDING_WAIT_RISE
                       : episode->is_lasting         ? FINDING_RISE
                                                     : FINDING_SPIKE;
    Candidate candidate = inquiry_make_candidate(inquiry, kind, owner, episode, shares.top);
    if (!is_one_command) {
        candidate.finding.n_commands = shares.n_commands;
        candidate.finding.parent = owner->key.name;
    }
    g_array_append_val(inquiry->candidates, candidate);
}

static int turn_of(const Change *change) {
    OwnerKind kind = change->owner->key.kind;
    return kind == OWNER_FAMILY && change->episode.was_idle ? -1
           : kind == OWNER_COMMAND                          ? 0
                                                            : 1 + (kind == OWNER_PLACE);
}

/* Of two families with the same members, the inner one has the earlier place in their lineage. */
static size_t depth_of(const Change *change, Owners *owners) {
    const Series *member = change->owner->members->pdata[0];
    const char *const *lineage = owners_lineage(owners, &member->key);
    size_t depth = 0;
    while (lineage[depth] && lineage[depth] != change->owner->key.name)
        depth++;
    return lineage[depth] ? depth + 1 : 0;
}

static int compare_turns(const void *left, const void *right, void *owners) {
    const Change *a = left, *b = right;
    return ORDER(turn_of(a), turn_of(b))
               ?: ORDER(episode_cost(&b->episode), episode_cost(&a->episode))
               ?: ORDER(depth_of(a, owners), depth_of(b, owners));
}

void inquiry_find_changes(Inquiry *inquiry) {
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(Change));
    for (guint i = 0; i < inquiry->owners->all->len; i++) {
        const Owner *owner = inquiry->owners->all->pdata[i];
        if ((owner->key.kind != OWNER_COMMAND && owner->n_commands < 2) ||
            (inquiry->summary->event && owner->key.state == WAIT_NONE))
            continue;
        double least_rise = inquiry_least_rise(inquiry, owner);
        g_autoptr(GArray) episodes = owner_episodes(owner, inquiry->activity, least_rise);
        for (guint e = 0; e < episodes->len; e++) {
            Change change = {owner, g_array_index(episodes, Episode, e)};
            if (matters(inquiry, &change, least_rise))
                g_array_append_val(changes, change);
        }
    }
    g_array_sort_with_data(changes, compare_turns, inquiry->owners);
    g_autoptr(GHashTable) claims = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < changes->len; i++)
        consider(inquiry, &g_array_index(changes, Change, i), claims);
}
