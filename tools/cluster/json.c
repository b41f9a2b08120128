/* An analysis as JSON, and as the page that shows that JSON. docs/cluster.md describes it. */
#include "lib/views/fields.h"
#include "tools/cluster/members.h"
#include "tools/cluster/text.h"
#include "tools/html/page.h"

#define PLOTTED_FEATURES 5

static void append_real(json_object *array, double value) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(text, sizeof text, "%.8g", value);
    json_object_array_add(array, json_object_new_double_s(value, text));
}

static json_object *add_member(json_object *array, const Member *member) {
    const Origin *origin = &member->origin;
    json_object *object = json_add_element(array);
    json_add_text(object, "host", origin->host->name);
    json_add_number(object, "pid", origin->pid);
    json_add_number(object, "tid", origin->tid);
    json_add_text(object, "comm", origin->thread_comm ?: origin->comm);
    json_add_text(object, "job", origin->job);
    json_add_number(object, "rank", origin->rank);
    json_add_count(object, "samples", member->samples);
    return object;
}

/* What the page needs besides: a name, and the samples in the first features and in all. */
static void add_plotted(json_object *object, const Analysis *analysis, bool by_rank, size_t row) {
    const Counts *counts = analysis->matrix->counts;
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, (void *)matrix_member(analysis->matrix, row));
    g_autofree char *name = members_describe(analysis->matrix, by_rank, one);
    json_add_text(object, "name", name);
    json_object *values = json_add_array(object, "values");
    for (size_t i = 0; i < MIN(counts->n_features, PLOTTED_FEATURES); i++)
        append_real(values, counts->raw[row * counts->width + analysis->ranked[i]]);
}

static void add_clusters(json_object *root, const Analysis *analysis, const Words *words,
                         bool for_page) {
    const Matrix *matrix = analysis->matrix;
    json_object *clusters = json_add_array(root, "clusters"), *members[MOST_GROUPS] = {0};
    for (size_t group = 0; group < analysis->n_groups; group++) {
        json_object *cluster = json_add_element(clusters);
        json_add_count(cluster, "group", group + 1);
        json_add_text(cluster, "name", words->names[group]);
        json_add_text(cluster, "finding", words->findings[group]);
        json_object *differences = json_add_array(cluster, "differences");
        g_autoptr(GArray) columns = analysis_differences(analysis, group);
        for (guint i = 0; i < columns->len; i++) {
            uint32_t column = g_array_index(columns, uint32_t, i);
            json_object *difference = json_add_element(differences);
            json_add_text(difference, "name", matrix_feature(matrix, column)->name);
            json_add_real(difference, "mean", analysis_mean(analysis, group, column));
            json_add_real(difference, "usual_mean", analysis_mean(analysis, 0, column));
        }
        members[group] = json_add_array(cluster, "members");
    }
    const Components *components = &analysis->components;
    for (size_t row = 0; row < matrix->members->len; row++) {
        json_object *member =
            add_member(members[analysis->labels[row]], matrix_member(matrix, row));
        json_add_count(member, "row", row);
        if (analysis->tree)
            json_add_count(member, "leaf", analysis->tree->leaves[row]);
        json_object *scores = json_add_array(member, "scores");
        for (size_t c = 0; c < components->n; c++)
            append_real(scores, components->scores[row * components->n + c]);
        if (for_page)
            add_plotted(member, analysis, words->by_rank, row);
    }
}

static void add_features(json_object *root, const Analysis *analysis) {
    json_object *separating = json_add_array(root, "features");
    json_object *others = json_add_array(root, "other_features");
    for (size_t i = 0; i < analysis->matrix->features->len; i++) {
        uint32_t column = analysis->ranked[i];
        const Feature *feature = matrix_feature(analysis->matrix, column);
        json_object *object = json_add_element(i < analysis->n_separating ? separating : others);
        json_add_text(object, "name", feature->name);
        json_add_real(object, "f_ratio", analysis->anova[column].f_ratio);
        json_add_text(object, "event", feature->event);
        json_add_text(object, "image", feature->image);
        FunctionLabel label = function_label_parse(feature->symbol ?: "");
        g_autofree char *address =
            label.image ? g_strdup_printf("0x%" G_GINT64_MODIFIER "x", label.start) : NULL;
        function_label_clear(&label);
        json_add_text(object, "symbol", address ? NULL : feature->symbol);
        json_add_text(object, "function_address", address);
        json_add_count(object, "column", column);
        json_object *means = json_add_array(object, "means");
        for (size_t group = 0; group < analysis->n_groups; group++)
            append_real(means, analysis_mean(analysis, group, column));
    }
}

static void add_components(json_object *root, const Analysis *analysis) {
    const Components *components = &analysis->components;
    size_t p = analysis->matrix->features->len;
    json_object *array = json_add_array(root, "components");
    for (size_t c = 0; c < components->n; c++) {
        json_object *object = json_add_element(array);
        json_add_real(object, "variance", components->variances[c]);
        json_add_real(object, "percent",
                      100 * components->variances[c] / components->total_variance);
        json_object *loadings = json_add_array(object, "loadings");
        for (size_t j = 0; j < p; j++) {
            json_object *loading = json_add_element(loadings);
            json_add_text(loading, "name", matrix_feature(analysis->matrix, j)->name);
            json_add_real(loading, "loading", components->loadings[c * p + j]);
        }
    }
}

static void add_linkage(json_object *root, const Dendrogram *tree) {
    json_object *linkage = json_add_array(root, "linkage");
    for (size_t i = 0; tree && i + 1 < tree->n_leaves; i++) {
        json_object *merge = json_object_new_array();
        json_object_array_add(linkage, merge);
        append_real(merge, tree->merges[i].left);
        append_real(merge, tree->merges[i].right);
        append_real(merge, tree->merges[i].height);
        append_real(merge, (double)tree->merges[i].points);
    }
}

static json_object *analysis_json(const Analysis *analysis, bool for_page) {
    const Profile *profile = analysis->profile;
    const Matrix *matrix = analysis->matrix;
    g_autoptr(Words) words = words_new(analysis);
    json_object *root = json_object_new_object();
    json_add_span(root, profile->coverage.span);
    json_add_count(root, "samples", profile->coverage.samples);
    json_add_count(root, "selected", profile->selected);
    if (profile->thinning)
        json_add_count(root, "kept", profile->kept);
    json_add_count(root, "lost", profile->coverage.lost);
    json_add_text(root, "by", key_names[matrix->by]);
    json_add_text(root, "method", cluster_method_names[analysis->grouping.method]);
    json_add_count(root, "seed", analysis->grouping.seed);
    json_add_text(root, "verdict", words->verdict);
    json_add_texts(root, "notes", (const char *const *)words->notes->pdata, words->notes->len);
    json_object *events = json_add_array(root, "events");
    for (guint e = 0; e < profile->events->len; e++) {
        json_object *event = json_add_element(events);
        json_add_text(event, "name", profile_event(profile, e)->name);
        json_add_real(event, "period", matrix->periods[e]);
    }
    add_clusters(root, analysis, words, for_page);
    add_features(root, analysis);
    add_components(root, analysis);
    add_linkage(root, analysis->tree);
    json_object *set_aside = json_add_array(root, "set_aside");
    for (guint i = 0; !for_page && i < matrix->set_aside->len; i++)
        add_member(set_aside, &g_array_index(matrix->set_aside, Member, i));
    json_add_count(root, "ownerless", matrix->ownerless);
    return root;
}

void cluster_write_json(const Analysis *analysis, FILE *out) {
    g_autoptr(json_object) root = analysis_json(analysis, false);
    fprintf(out, "%s\n", json_text(root));
}

bool cluster_write_html(const Analysis *analysis, FILE *out, GError **error) {
    g_autoptr(json_object) root = analysis_json(analysis, true);
    return html_write_page(HTML_CLUSTER, root, out, error);
}
