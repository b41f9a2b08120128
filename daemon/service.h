/* The running daemon: its event loop, the calls on its control socket, signals, and what it tells
 * systemd. */
#pragma once

#include "daemon/startup.h"

/* Call it before any thread or process is started. */
void service_block_signals(void);

/* Returns once told to end, with the epoch sealed. */
bool service_run(Config *config, Startup *startup, GError **error);
