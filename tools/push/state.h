/* What earlier pushes from one store to one database have seen and done. It saves work and tells of
 * slices that have left the store; that a sample counts once does not depend on it. */
#pragma once

#include "tools/push/stretches.h"

typedef struct {
    GArray *newest;  /* the last stretch that the store was seen to have; empty at first */
    GArray *owed;    /* seen in the store, and neither sent nor reported as a gap */
    GArray *settled; /* sent, with the selection as their note; or reported, with none */
    char id[40];     /* random; a state that is lost or damaged gets another */

    /* Private. */
    int folder_fd, lock_fd;
    char *folder, *name;
} PushState;

/* Makes the folder if need be, and waits while another push has this state. A state that is damaged
 * counts as none. */
PushState *push_state_open(const char *folder, const char *store, const char *destination,
                           GError **error);
void push_state_free(PushState *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PushState, push_state_free)

/* `held` is all that the store has now, oldest first. What came and went between two looks is owed
 * too; where nothing tells when that began, its span starts at TIME_EARLIEST. */
void push_state_see(PushState *state, const GArray *held);
/* `selection` is empty for a gap. */
void push_state_settle(PushState *state, const GArray *stretches, const char *selection);
bool push_state_has_sent(const PushState *state, const GArray *stretches, const char *selection);
bool push_state_save(const PushState *state, GError **error);
