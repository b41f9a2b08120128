/* Puts the page together from its sources and a profile's data. */
#include "tools/html/page.h"

#include "tools/html/findings.h"

/* mk/html.mk knows of these dependencies, since the compiler does not report them. */
#define SOURCE(file) ".incbin \"tools/html/assets/" file "\"\n"
#define EMBED(name, sources)                                                      \
    __asm__(".pushsection .rodata\n" #name ":\n" sources ".byte 0\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))

/* clang-format off */
EMBED(html_frame, SOURCE("frame.html"));
EMBED(html_style, SOURCE("page.css"));
EMBED(html_body, SOURCE("page.html"));
#define SHARED ".ascii \"'use strict';\\n\"\n" \
      SOURCE("view.js") SOURCE("format.js") SOURCE("tooltip.js") SOURCE("address.js") SOURCE("table.js")
#define GRAPHS SOURCE("tree.js") SOURCE("colours.js") SOURCE("flame.js") SOURCE("search.js") SOURCE("comparison.js")
EMBED(html_script, SHARED GRAPHS
      SOURCE("samples.js") SOURCE("inverted.js") SOURCE("graph.js") SOURCE("tables.js")
      SOURCE("timeline.js") SOURCE("series.js") SOURCE("header.js") SOURCE("findings.js")
      SOURCE("page.js") SOURCE("question.js") SOURCE("ranges.js") SOURCE("source.js")
      SOURCE("served.js") SOURCE("start.js"));
EMBED(diff_body, SOURCE("diff.html"));
EMBED(diff_script, SHARED GRAPHS SOURCE("diff.js"));
EMBED(cluster_body, SOURCE("cluster.html"));
EMBED(cluster_script, SHARED SOURCE("plots.js") SOURCE("cluster.js"));
/* clang-format on */

static const struct {
    const char *title, *noun, *body, *script;
} pages[] = {
    [HTML_PROFILE] = {"everprof", "profile", html_body, html_script},
    [HTML_SERVED] = {"everprof", "profile", html_body, html_script},
    [HTML_DIFF] = {"everprof diff", "comparison", diff_body, diff_script},
    [HTML_CLUSTER] = {"everprof cluster", "page", cluster_body, cluster_script},
};

static char *hash_for_policy(const char *text) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint8_t digest[32];
    gsize size = sizeof digest;
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

/* The browser runs this script and this style and no other, and fetches nothing but
 * what a served page asks of its server. */
char *html_policy_new(HtmlPage which) {
    g_autofree char *script = hash_for_policy(pages[which].script);
    g_autofree char *style = hash_for_policy(html_style);
    return g_strdup_printf("default-src 'none'; script-src 'sha256-%s'; style-src 'sha256-%s'; "
                           "img-src data:; base-uri 'none'; form-action 'none'%s",
                           script, style, which == HTML_SERVED ? "; connect-src 'self'" : "");
}

/* Without a '<', no name can close the element that holds the data, or open a comment in it. */
static void write_data(const char *json, FILE *out) {
    for (const char *end; (end = strchr(json, '<')); json = end + 1) {
        fwrite(json, 1, (size_t)(end - json), out);
        fputs("\\u003c", out);
    }
    fputs(json, out);
}

bool html_write_page(HtmlPage which, json_object *data, FILE *out, GError **error) {
    const char *script = pages[which].script;
    const char *json = json_text(data);
    if (!json)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the selection is too large for one page; select fewer programs or a shorter "
                    "range");
    g_autofree char *policy = html_policy_new(which);
    g_autoptr(GString) page = g_string_new(html_frame);
    g_string_replace(page, "{{title}}", pages[which].title, 1);
    g_string_replace(page, "{{noun}}", pages[which].noun, 1);
    g_string_replace(page, "{{body}}", pages[which].body, 1);
    g_string_replace(page, "{{policy}}", policy, 1);
    g_string_replace(page, "{{style}}", html_style, 1);
    g_string_replace(page, "{{script}}", script, 1);
    g_auto(GStrv) halves = g_strsplit(page->str, "{{data}}", 2);
    fputs(halves[0], out);
    write_data(json, out);
    fputs(halves[1], out);
    return true;
}

bool html_write(const Query *query, const Profile *profile, FILE *out, GError **error) {
    g_autoptr(json_object) data = html_data_new(query, profile, NULL);
    html_try_findings(data, query);
    return html_write_page(HTML_PROFILE, data, out, error);
}
