/* Messages between the daemon's processes: one packet each, with at most one descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool channel_pair(int fds[2]);

/* `fd` is -1 for none, and stays the caller's. False with errno set. */
bool channel_send(int channel, const void *message, size_t size, int fd);

/* The message's size; 0 once the peer has gone; -1 with errno set. `*fd` is -1 if none came. With
 * a NULL `fd`, any descriptor is dropped. */
ssize_t channel_receive(int channel, void *message, size_t capacity, int *fd);
