/* everprof check: reads all of a store, and names what is damaged. */
#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/store/check.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"

static const Usage usage = {
    .summary = "Reads all of a store or an archive. Names what is damaged, and then exits with 1.",
    .example = "everprof check\neverprof check --store everprof.data",
};

static bool check_one(const char *store) {
    g_auto(CheckResult) result = {0};
    g_autoptr(GError) error = NULL;
    if (!store_check(store, &result, &error))
        return !cli_fail(error);
    for (guint i = 0; i < result.unnamed->len; i++)
        cli_warning("%s", (char *)result.unnamed->pdata[i]);
    for (guint i = 0; i < result.missing->len; i++)
        g_ptr_array_add(result.damage, g_strdup(result.missing->pdata[i]));
    for (guint i = 0; i < result.damage->len; i++) {
        g_autofree char *line = text_printable(result.damage->pdata[i]);
        puts(line);
    }
    g_autofree char *name = text_printable(store);
    if (result.damage->len > 0)
        cli_notice("%s is damaged; readers leave out what is listed, and the rest stays of use",
                   store);
    else
        printf("%s is sound: samples %" PRIu64 ", epochs %" PRIu64 ", images %" PRIu64 "\n", name,
               result.samples, result.parts, result.images);
    return result.damage->len == 0;
}

static bool check(const char *path) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(g_free);
    store_list_sources(path, paths, others);
    for (guint i = 0; i < others->len; i++)
        cli_warning("%s", (char *)others->pdata[i]);
    bool sound = true;
    for (guint i = 0; i < paths->len; i++)
        sound &= check_one(paths->pdata[i]);
    return sound;
}

int command_check(int argc, char **argv) {
    g_auto(GStrv) stores = NULL;
    const GOptionEntry entries[] = {{"store", 0, 0, G_OPTION_ARG_STRING_ARRAY, &stores,
                                     "A store, archive or folder of archives; repeatable", "PATH"},
                                    G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    if (!cli_parse(&usage, entries, &argc, argv, &error))
        return cli_fail(error);
    const char *usual = stores ? NULL : reading_default_store(&error);
    if (error)
        return cli_fail(error);
    bool sound = stores || check(usual);
    for (char **store = stores; store && *store; store++)
        sound &= check(*store);
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
