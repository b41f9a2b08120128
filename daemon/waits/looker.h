/* The collector's hold on the waits program, its ring, and the process that runs it; see
 * kernel-interface/waits/looks.h. A looker that has ended or is stuck is replaced. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/config/config.h"
#include "kernel-interface/waits/wait_ring.h"

/* The stacks that looks take in a second; one look may always take the least. */
#define WAIT_STACKS_PER_SECOND 256
#define WAIT_STACKS_PER_LOOK_MIN 64

typedef struct Looker Looker;

/* Loads the program, and calls `drain` from the event loop whenever the ring is full. NULL if it
 * cannot be had, and `refusal` then says why. */
Looker *looker_new(sd_event *loop, const Broker *broker, const Config *config,
                   void (*drain)(void *data), void *data, HelperRefusal *refusal);
void looker_free(Looker *self);

/* Begins looks at the configured rate. Returns the generation that they will have, at least. */
uint32_t looker_start(Looker *self);
void looker_stop(Looker *self);
/* Call it after each drain. */
void looker_poll(Looker *self);

/* Have the next look take all held waits again, or one. The second may be forgotten. */
void looker_retake_all(Looker *self);
void looker_retake(Looker *self, pid_t tid);

WaitRing *looker_ring(const Looker *self);
pid_t looker_pid(const Looker *self); /* 0 while there is none */
