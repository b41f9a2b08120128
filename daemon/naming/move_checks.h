/* Guards against code that has moved to where an unloaded library was. Neither munmap nor mremap
 * gives a record, so the process table would go on showing the library there.
 *
 * This applies in a process that has code which it may move, to a library that it may unload.
 * Samples there are counted, with their times, in a placeholder MappedCode (the stand-in). They
 * go to the library only if it is shown to have been there at that time or later: by
 * /proc/PID/maps, or by a stack that its own rules have unwound. */
#pragma once

#include "daemon/slice/open_slice.h"
#include "daemon/tracking/scanner.h"

typedef struct MoveChecks MoveChecks;

MoveChecks *move_checks_new(Workers *workers, Processes *processes, Scanner *scanner);
void move_checks_free(MoveChecks *checks); /* after the workers */

/* `generated` is the process's, and may be NULL. It takes other code to displace a file. */
static inline bool move_checks_apply(const MappedCode *generated, const MappedCode *code) {
    return generated && mapped_code_is_file(code) && !code->moves.permanent &&
           generated->moves.n_movable > (code->moves.movable ? 1 : 0);
}

/* Returns the stand-in for code that the checks apply to, and adds the time to `*offset`. */
MappedCode *move_checks_stand_in(MoveChecks *checks, OpenSlice *slice, MappedCode *generated,
                                 MappedCode *code, uint64_t *offset, uint64_t time_ns);

/* Notes that a library's own rule has led from that frame to its caller. Does nothing unless the
 * frame is a stand-in's. */
void move_checks_note_unwound(const OpenSlice *slice, Frame *frame, uint64_t time_ns);

/* Has workers read the mappings of the processes that are due. If a slice is `closing`, every
 * process with unchecked samples is due, and the slice waits for them. */
void move_checks_poll(MoveChecks *checks, OpenSlice *closing);
