/* What the daemon sets up while it still has its privilege: the account that it will run as, its
 * store, its socket and its broker. Afterwards the process holds no capability. */
#pragma once

#include "daemon/config/config.h"
#include "kernel-interface/broker/broker.h"
#include "lib/store/writer.h"

typedef struct {
    gid_t readers; /* the group that may read the store, and ask for status and dump */
    int store_fd, listen_fd;
    StoreWriter *writer;
    Broker broker;
} Startup;

/* Call startup_close() whether or not it succeeds, and while there is one thread. */
bool startup_open(Startup *startup, const Config *config, GError **error);
void startup_close(Startup *startup);
