#include <malloc.h>

#include "daemon/log/log.h"
#include "daemon/service.h"
#include "lib/base/units.h"

enum {
    EXIT_USAGE = 2,
};

static bool run(char **argv, GError **error) {
    g_autoptr(Config) config = config_load(argv, error);
    if (!config)
        return false;
    if (config->mode == RUN_FOR_RECORD)
        log_open("everprof", LOG_WARNING); /* `record` tells its user the rest */
    else if (!config_check_events(config, error))
        return false;
    if (config->check) {
        log_line(LOG_INFO, "%s is valid", config->file ? config->file : "the configuration");
        return true;
    }

    /* Fixed, so that the tables of a closed slice go back to the system. */
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    service_block_signals();
    Startup startup;
    bool done = startup_open(&startup, config, error) && service_run(config, &startup, error);
    startup_close(&startup);
    return done;
}

int main(int argc, char **argv) {
    (void)argc;
    g_autoptr(GError) error = NULL;
    if (run(argv, &error))
        return EXIT_SUCCESS;
    log_line(LOG_ERR, "%s", error->message);
    return error_is(error, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}
