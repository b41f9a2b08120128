#include "lib/store/names_share.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/format/layout.h"
#include "lib/store/image_quota.h"
#include "lib/store/image_totals.h"
#include "lib/store/images.h"
#include "lib/store/marks.h"

/* Measuring the images is slow, so this fraction of their total is freed beyond what is needed. */
#define SPARE_FRACTION 16
#define ATTEMPTS 3          /* another process may use the freed space first */
#define SELDOM_SAMPLED 1000 /* samples; below it, an image may lose its unwind data alone */
#define RANK_NEW (UINT64_MAX - 1)

typedef struct {
    ImageId id;
    uint64_t cost; /* in bytes, or 1 where the number of images is short */
    uint64_t rank; /* its samples; RANK_NEW while its first are on their way */
} Holding;

typedef struct {
    uint64_t cost;
    GArray *holdings; /* Holding: those that may go, the first to go last */
} Account;

typedef enum {
    FREE_UNWIND_DATA,
    FREE_NAMES, /* and unwind data */
    FREE_FOLDERS,
} Freeing;

typedef struct {
    int store_fd, images_fd;
    Freeing freeing;
    GHashTable *totals; /* as in image_totals.h */
    GHashTable *owners; /* ImageId -> uid */
    GHashTable *users;  /* uid -> Account */
    uint64_t cost;
} Ledger;

static void user_free(void *user) {
    g_array_unref(((Account *)user)->holdings);
    g_free(user);
}

static void ledger_clear(Ledger *ledger) {
    g_clear_pointer(&ledger->totals, g_hash_table_unref);
    g_hash_table_unref(ledger->owners);
    g_hash_table_unref(ledger->users);
    fd_clear(&ledger->images_fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ledger, ledger_clear)

static Account *user_of(Ledger *ledger, const ImageId *id) {
    void *uid = g_hash_table_lookup(ledger->owners, id);
    Account *user = g_hash_table_lookup(ledger->users, uid);
    if (!user) {
        user = g_new(Account, 1);
        *user = (Account){.holdings = g_array_new(FALSE, FALSE, sizeof(Holding))};
        g_hash_table_insert(ledger->users, uid, user);
    }
    return user;
}

/* Of several users, the lowest is charged. */
static void read_owners(Ledger *ledger) {
    g_autoptr(GPtrArray) names = folder_list(ledger->store_fd, STORE_MARKS, NULL);
    for (guint i = 0; names && i < names->len; i++) {
        ImageId id;
        uid_t uid;
        void *other;
        const char *word = mark_parse(names->pdata[i], &id);
        if (word && mark_parse_user(word, &uid) &&
            (!g_hash_table_lookup_extended(ledger->owners, &id, NULL, &other) ||
             uid < GPOINTER_TO_UINT(other)))
            g_hash_table_insert(ledger->owners, g_memdup2(&id, sizeof id), GUINT_TO_POINTER(uid));
    }
}

static uint64_t file_bytes(const Ledger *ledger, const ImageId *id, const char *name) {
    g_autofree char *path = g_build_filename(image_id_text(id).text, name, NULL);
    return tree_allocated_bytes(ledger->images_fd, path);
}

static void add_holding(Ledger *ledger, const ImageId *id, bool may_go) {
    struct stat folder;
    if (fstatat(ledger->images_fd, image_id_text(id).text, &folder, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    Holding holding = {.id = *id, .cost = 1};
    uint64_t unwind_bytes = 0;
    if (ledger->freeing != FREE_FOLDERS) {
        unwind_bytes = file_bytes(ledger, id, IMAGE_UNWIND_FILE);
        holding.cost = file_bytes(ledger, id, IMAGE_INDEX_FILE) + unwind_bytes;
    }
    Account *user = user_of(ledger, id);
    user->cost += holding.cost;
    ledger->cost += holding.cost;

    const ImageTotal *total = g_hash_table_lookup(ledger->totals, id);
    bool is_leased = g_get_real_time() / G_USEC_PER_SEC - folder.st_mtime <
                     (int64_t)(IMAGE_LEASE_NS / NS_PER_SECOND);
    holding.rank = total ? total->samples : is_leased ? RANK_NEW : 0;
    if (total && (total->is_saved || (total->kind != IMAGE_FILE && total->kind != IMAGE_JIT)))
        return;
    if (ledger->freeing == FREE_UNWIND_DATA)
        holding.cost = !is_leased && holding.rank < SELDOM_SAMPLED ? unwind_bytes : 0;
    if (may_go && holding.cost > 0)
        g_array_append_val(user->holdings, holding);
}

static int compare_holdings(const void *left, const void *right) {
    const Holding *a = left, *b = right;
    return (a->rank < b->rank) - (a->rank > b->rank);
}

static void sort_holdings(G_GNUC_UNUSED void *uid, void *user, G_GNUC_UNUSED void *data) {
    g_array_sort(((Account *)user)->holdings, compare_holdings);
}

static void read_holdings(Ledger *ledger, const ImageId *newcomer) {
    g_hash_table_remove_all(ledger->users);
    ledger->cost = 0;
    g_autoptr(GPtrArray) names = folder_list(ledger->images_fd, ".", NULL);
    for (guint i = 0; names && i < names->len; i++) {
        ImageId id;
        if (image_id_parse(names->pdata[i], &id))
            add_holding(ledger, &id, !image_id_equal(&id, newcomer));
    }
    g_hash_table_foreach(ledger->users, sort_holdings, NULL);
}

/* Moves the next image to evict into `chosen`. It belongs either to a user who has more than
 * `asker`, the user who is saving, or to `asker`, and then it ranks below `rank`. */
static bool choose_next(Ledger *ledger, Account *asker, uint64_t rank, GArray *chosen) {
    Account *most = NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->users);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        Account *user = value;
        if (user->holdings->len > 0 && user->cost > (most ?: asker)->cost)
            most = user;
    }
    GArray *holdings = (most ?: asker)->holdings;
    if (holdings->len == 0)
        return false;
    Holding last = g_array_index(holdings, Holding, holdings->len - 1);
    if (!most && last.rank >= rank)
        return false;
    (most ?: asker)->cost -= last.cost;
    g_array_set_size(holdings, holdings->len - 1);
    g_array_append_val(chosen, last);
    return true;
}

/* Chooses nothing unless that frees `needed`. A large image may make up for the small ones that
 * were chosen before it, and those are spared. */
static GArray *choose(Ledger *ledger, Account *asker, uint64_t rank, uint64_t needed) {
    GArray *chosen = g_array_new(FALSE, FALSE, sizeof(Holding));
    uint64_t wanted = needed + ledger->cost / SPARE_FRACTION, freed = 0;
    while (freed < wanted && choose_next(ledger, asker, rank, chosen)) {
        const Holding *last = &g_array_index(chosen, Holding, chosen->len - 1);
        freed += last->cost;
        if (freed > wanted && freed - last->cost >= needed) {
            freed -= last->cost; /* too much to lose for what is only spare */
            g_array_set_size(chosen, chosen->len - 1);
            break;
        }
    }
    for (guint i = chosen->len; i-- > 0;) {
        uint64_t cost = g_array_index(chosen, Holding, i).cost;
        if (freed - cost >= wanted) {
            freed -= cost;
            g_array_remove_index_fast(chosen, i);
        }
    }
    return g_array_set_size(chosen, freed >= needed ? chosen->len : 0);
}

/* A kept binary stays, unless it is the number of images that is at its limit. */
static void drop(Ledger *ledger, ImageQuota *quota, const ImageId *id) {
    ImageIdText folder = image_id_text(id);
    uint64_t bytes = tree_allocated_bytes(ledger->images_fd, folder.text);
    uint64_t binary_bytes = file_bytes(ledger, id, IMAGE_BINARY_FILE);
    if (binary_bytes > 0 && ledger->freeing != FREE_FOLDERS) {
        auto_fd int fd = folder_open(ledger->images_fd, folder.text);
        unlinkat(fd, IMAGE_INDEX_FILE, 0);
        unlinkat(fd, IMAGE_UNWIND_FILE, 0);
        bytes -= MIN(tree_allocated_bytes(ledger->images_fd, folder.text), bytes);
        binary_bytes = 0;
    } else if (layout_remove(ledger->images_fd, folder.text, NULL)) {
        quota->left.images++;
    } else {
        return;
    }
    quota->left.bytes += bytes;
    quota->left.names_bytes += bytes - MIN(binary_bytes, bytes);
    quota->left.refused_names++;
}

/* The marks are durable first, or `check` would take a crash here for damage. */
static bool drop_all(Ledger *ledger, ImageQuota *quota, const GArray *chosen) {
    for (guint i = 0; i < chosen->len; i++)
        if (!mark_set(ledger->store_fd, &g_array_index(chosen, Holding, i).id, MARK_DROPPED))
            return false;
    auto_fd int marks_fd = folder_open(ledger->store_fd, STORE_MARKS);
    if (chosen->len == 0 || fsync(marks_fd) < 0)
        return false;
    for (guint i = 0; i < chosen->len; i++)
        drop(ledger, quota, &g_array_index(chosen, Holding, i).id);
    return true;
}

/* The folder keeps its time, which is the image's lease. */
static void drop_unwind_data(const Ledger *ledger, ImageQuota *quota, const Holding *holding) {
    auto_fd int fd = folder_open(ledger->images_fd, image_id_text(&holding->id).text);
    struct stat folder;
    if (fstat(fd, &folder) < 0 || unlinkat(fd, IMAGE_UNWIND_FILE, 0) < 0)
        return;
    futimens(fd, (struct timespec[]){folder.st_atim, folder.st_mtim});
    quota->left.bytes += holding->cost;
    quota->left.names_bytes += holding->cost;
}

/* Unwind data is chosen only if that frees half of the spare too, or the images would soon be
 * measured again. */
static GArray *choose_for(Ledger *ledger, Freeing freeing, const Holding *newcomer,
                          uint64_t needed) {
    ledger->freeing = freeing;
    read_holdings(ledger, &newcomer->id);
    Account *asker = user_of(ledger, &newcomer->id);
    asker->cost += newcomer->cost;
    uint64_t more = freeing == FREE_UNWIND_DATA ? ledger->cost / SPARE_FRACTION / 2 : 0;
    return choose(ledger, asker, newcomer->rank, needed + more);
}

static GHashTable *read_totals(int store_fd) {
    GHashTable *totals = NULL;
    for (Retry retry = {0}; !totals;) {
        g_autoptr(Store) store = store_open_fd(store_fd, ".", &retry.failure);
        totals = store ? image_totals_read(store, &retry.failure) : NULL;
        if (!totals && !retry_if_changed(&retry, NULL))
            break;
    }
    return totals;
}

static bool evict_for(int store_fd, const ImageId *id, uint64_t size, bool was_dropped) {
    g_auto(Ledger) ledger = {
        .store_fd = store_fd,
        .images_fd = folder_open(store_fd, STORE_IMAGES),
        .totals = read_totals(store_fd),
        .owners = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, NULL),
        .users = g_hash_table_new_full(NULL, NULL, NULL, user_free),
    };
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    if (!ledger.totals || !image_quota_lock(&quota, store_fd, false, NULL))
        return false;
    QuotaLack need = image_quota_lack(&quota, id, size);
    if (!need.lacks_folder && need.lacks_bytes == 0)
        return true;
    read_owners(&ledger);
    const ImageTotal *total = g_hash_table_lookup(ledger.totals, id);
    Holding newcomer = {*id, need.lacks_folder ? 1 : size,
                        !was_dropped ? RANK_NEW
                        : total      ? total->samples
                                     : 0};
    if (!need.lacks_folder) {
        g_autoptr(GArray) unused =
            choose_for(&ledger, FREE_UNWIND_DATA, &newcomer, need.lacks_bytes);
        for (guint i = 0; i < unused->len; i++)
            drop_unwind_data(&ledger, &quota, &g_array_index(unused, Holding, i));
        if (unused->len > 0)
            return true;
    }
    g_autoptr(GArray) chosen = need.lacks_folder
                                   ? choose_for(&ledger, FREE_FOLDERS, &newcomer, 1)
                                   : choose_for(&ledger, FREE_NAMES, &newcomer, need.lacks_bytes);
    return drop_all(&ledger, &quota, chosen);
}

static bool lacks_quota(int store_fd, const ImageId *id, uint64_t size) {
    ImageQuota quota = {.store_fd = store_fd, .fd = -1};
    if (!image_quota_peek(store_fd, &quota.left))
        return false;
    QuotaLack need = image_quota_lack(&quota, id, size);
    return need.lacks_folder || need.lacks_bytes > 0;
}

bool names_share_save(int store_fd, const ImageId *id, const char *name, const void *data,
                      size_t size, GError **error) {
    bool was_dropped = mark_exists(store_fd, id, MARK_DROPPED);
    bool competes = !was_dropped || mark_clear(store_fd, id, MARK_DUE);
    for (int attempt = 0; competes && attempt < ATTEMPTS && lacks_quota(store_fd, id, size);
         attempt++)
        competes = evict_for(store_fd, id, size, was_dropped);

    bool is_index = g_str_equal(name, IMAGE_INDEX_FILE);
    g_autoptr(GError) problem = NULL;
    if (image_file_save(store_fd, id, name, data, size, &problem)) {
        if (is_index)
            mark_clear(store_fd, id, MARK_DROPPED);
        return true;
    }
    auto_fd int older_fd = store_image_file(store_fd, id, name);
    if (is_index && older_fd < 0 &&
        (error_is(problem, ERROR_OVER_QUOTA) || error_is(problem, ERROR_TOO_MANY)))
        mark_set(store_fd, id, MARK_DROPPED);
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}
