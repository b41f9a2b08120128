#include "tools/cluster/members.h"

#define MOST_RANGES 10

const char *members_noun(Key by, size_t n) {
    if (by == KEY_HOST)
        return n == 1 ? "host" : "hosts";
    if (by == KEY_THREAD)
        return n == 1 ? "thread" : "threads";
    return n == 1 ? "process" : "processes";
}

bool members_go_by_rank(const Matrix *matrix) {
    const Origin *before = NULL;
    for (guint i = 0; i < matrix->members->len; i++) {
        const Origin *origin = &matrix_member(matrix, i)->origin;
        if (origin->rank < 0)
            continue;
        if (before && (origin->job != before->job || origin->rank == before->rank))
            return false;
        before = origin;
    }
    return before != NULL;
}

typedef struct {
    Key by;
    bool by_rank, with_hosts;
} Naming;

static const Origin *origin_at(const GPtrArray *members, guint index) {
    return &((const Member *)members->pdata[index])->origin;
}

static int64_t number_of(Naming naming, const Origin *origin) {
    return naming.by_rank ? origin->rank : naming.by == KEY_THREAD ? origin->tid : origin->pid;
}

/* What stands after a number: "nginx, rank 3 on web1". */
static char *remark_on(Naming naming, const Origin *origin) {
    GString *text = g_string_new(NULL);
    if (!naming.by_rank) {
        g_string_append(text, (naming.by == KEY_THREAD ? origin->thread_comm : origin->comm)
                                  ?: UNKNOWN_NAME);
        if (origin->rank >= 0)
            g_string_append_printf(text, ", rank %d", origin->rank);
        if (naming.with_hosts)
            g_string_append_printf(text, " on %s", origin->host->name ?: UNKNOWN_NAME);
    }
    return g_string_free(text, FALSE);
}

/* Returns the index after the range. A remark is made once, after the last member that has it. */
static guint append_range(GString *text, Naming naming, const GPtrArray *members, guint first,
                          bool is_last) {
    g_autofree char *remark = remark_on(naming, origin_at(members, first));
    int64_t from = number_of(naming, origin_at(members, first)), to = from;
    guint end = first + 1;
    bool goes_on = false;
    for (; end < members->len; end++, to++) {
        g_autofree char *next = remark_on(naming, origin_at(members, end));
        goes_on = g_str_equal(remark, next);
        if (!goes_on || number_of(naming, origin_at(members, end)) != to + 1)
            break;
    }
    g_string_append_printf(text, "%" G_GINT64_FORMAT, from);
    if (to > from)
        g_string_append_printf(text, "-%" G_GINT64_FORMAT, to);
    if (*remark && (is_last || !goes_on || end == members->len))
        g_string_append_printf(text, " (%s)", remark);
    return end;
}

static void append_list(GString *text, Naming naming, const GPtrArray *members) {
    if (members->len == 0)
        return;
    const char *ranks = members->len == 1 ? "rank" : "ranks";
    g_string_append_printf(text, "%s%s ", text->len ? " and " : "",
                           naming.by_rank ? ranks : members_noun(naming.by, members->len));
    guint i = 0;
    for (int ranges = 1; i < members->len && ranges <= MOST_RANGES; ranges++) {
        g_string_append(text, i ? ", " : "");
        if (naming.by == KEY_HOST)
            g_string_append(text, origin_at(members, i++)->host->name ?: UNKNOWN_NAME);
        else
            i = append_range(text, naming, members, i, ranges == MOST_RANGES);
    }
    if (i < members->len)
        g_string_append_printf(text, " and %u more", members->len - i);
}

char *members_describe(const Matrix *matrix, bool by_rank, const GPtrArray *members) {
    g_autoptr(GPtrArray) ranked = g_ptr_array_new();
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    for (guint i = 0; i < members->len; i++)
        g_ptr_array_add(by_rank && origin_at(members, i)->rank >= 0 ? ranked : others,
                        members->pdata[i]);
    GString *text = g_string_new(NULL);
    append_list(text, (Naming){.by = matrix->by, .by_rank = true}, ranked);
    append_list(text, (Naming){.by = matrix->by, .with_hosts = matrix->spans_hosts}, others);
    return g_string_free(text, FALSE);
}
