/* Writes a store with known contents, from a script. Words are quoted as in a shell, and take C's
 * escapes. What is declared holds until it is declared again.
 *
 *     host NAME
 *     event NAME [period=1000] [running=100] [throttled=0]     running is a percentage
 *     task NAME [pid=] [tid=PID] [born=] [started=] [comm=NAME] [thread=COMM]
 *          [app=] [cgroup=] [job=] [rank=]
 *          [uid=0] [contained=1]                               a uid of -1 is unknown
 *          [command=] [ancestors=] [user=] [container=]        as in lib/format/command.h
 *     image NAME [path=] [elf=FILE [bounds=1]]
 *           [kind=file]                                or kernel, unverified, label or unknown
 *     symbol IMAGE NAME ADDRESS SIZE                   in rising order; a file's addresses are
 *                                                      its offsets plus 0x400000
 *     function ID [name=ID] [language=python]          of a runtime; as a caller it is ID:LINE,
 *           [file=] [line=]                            or ID:LINEi if inlined
 *     slice START [seconds=10] [busy=50] [lost=] [unsampled=] [per-cpu=1] [stacks=1]
 *           [command=1]                                as `record -- COMMAND` writes it
 *           [links=0]                                  no path has tasks, as in format 1
 *     count TASK IMAGE OFFSET SAMPLES                  an OFFSET may be SYMBOL+NUMBER
 *           [event=] [cpu=] [path=]
 *           [from=IMAGE:OFFSET,...]                            its callers, outermost first
 *           [first-ms=0] [last-ms=]                          its image's samples, in the slice
 *     exact EVENT COUNT [cpu=0] [running=100]                  in the slice; a cpu of -1 is all
 *     waits off|on [interval-ms=1000] [why=]                   for the slices that follow
 *     wait TASK IMAGE OFFSET MILLISECONDS [from=]              the image has the innermost frame
 *           [state=sleep] [ran=1] [throttled=0] [n=]           n separate waits; one to a look
 *     seal
 *     digest                                                   seals, and gives the last epoch one
 *     thin [bytes=] [seed=1]                                   seals, and thins all into one file;
 *                                                              without bytes it keeps every sample
 */
#pragma once

#include "lib/base/error.h"

/* Adds to the store at `path`, which is made if need be. */
bool scripted_store_write(const char *path, const char *script, GError **error);
