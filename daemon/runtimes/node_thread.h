/* What is known of the isolate that one thread of Node.js runs, and the proof that it is what ran.
 *
 * A frame is known by an address: that of its code, or of its bytecode array. The reader finds the
 * object there later. Such objects are old, so only a major collection moves or frees them, and V8
 * counts those. Each answer has a look at that count, which was the same before and after all that
 * was read. Looks with one count make a span of time without a major collection. So does the
 * isolate's life up to a look with the count 0. An object is that of a sample's frame in two cases.
 *
 * 1. It was read in the same span as the sample, and after this or another sample with that
 * address. The frame kept it alive, and what is alive in a span stays in place until the span ends.
 * 2. It was read before the sample and after it, with the same identity, and with at most two
 *    collections from one reading to the next. For another object to come and go in between takes
 *    three: one moves the first away, one frees the second, and one moves the first back.
 *
 * A thread that waits may have had no look before its sample. If a look finds its stack unchanged,
 * it waits in those frames now, and the sample counts as taken at that look.
 *
 * So every sample waits for a look that follows it, though its objects are known. Closures are
 * young, and prove nothing: they only suggest which function has a bytecode array, and the reader
 * checks that in the function. */
#pragma once

#include "daemon/runtimes/node_places.h"
#include "lib/v8/v8_protocol.h"

#define NODE_THREAD_BYTES_MAX (12 * MIB) /* past it, all its objects are forgotten */

typedef struct {
    V8ObjectKind kind;
    uint64_t start, size;
    uint32_t mark;
    NodePlaces *places; /* NULL unless it is a function's */

    /* Private. */
    uint64_t identity, function;
    uint64_t since_ns, read_ns; /* the first and last of an unbroken row of readings */
    uint32_t n_collections;     /* at the last */
    bool is_alive;              /* a sample in that span had it */
    size_t bytes;
} NodeObject;

typedef struct {
    bool is_bytecode;
    bool is_guess; /* it may be no frame at all, so it shows nothing to be alive */
    uint64_t address;
    uint64_t slots[V8_HINTS - 1]; /* of the frame, where a closure or feedback vector may be */
} NodeFrame;

typedef struct NodeThread NodeThread;

/* `*total_bytes` counts what all threads hold. */
NodeThread *node_thread_new(pid_t tid, size_t *total_bytes);
void node_thread_free(NodeThread *thread);
size_t node_thread_bytes(const NodeThread *thread);
void node_thread_forget(NodeThread *thread);

/* For the sample of a thread that waits, before its frames are looked for. `bytes` are those of its
 * stack from `start` on. False if the next answer may tell more. */
bool node_thread_check_stack(NodeThread *thread, uint64_t time_ns, uint64_t start,
                             const uint8_t *bytes, size_t size);
/* Both return false if the next answer may tell more, and then have it asked for. Otherwise
 * `*object` is proven, or NULL. It lasts until the next answer. */
bool node_thread_find(NodeThread *thread, const NodeFrame *frame, uint64_t time_ns,
                      const NodeObject **object);
/* `code` is what node_thread_find() gave for that frame, or NULL for a builtin. */
bool node_thread_find_leaf(NodeThread *thread, const NodeFrame *frame, uint64_t time_ns,
                           const NodeObject *code, V8Leaf *leaf);
/* Asks for a leaf in generated code, ahead of the proof of that code. */
void node_thread_want_leaf(NodeThread *thread, uint64_t address);

bool node_thread_has_question(const NodeThread *thread);
/* Appends at most `room` bytes. What does not fit is dropped, and the samples will want it again.
 */
void node_thread_ask(NodeThread *thread, uint64_t search_max, size_t room, GString *question);

typedef struct {
    pid_t tid;
    V8Outcome outcome;
    uint64_t heap, script_list, n_collections, time_ns, n_searched, cpu_ns;
    bool has_same_stack;
    Cursor scripts, objects, leaves;
} NodeAnswer;

bool node_answer_next(Cursor *in, NodeAnswer *answer);
void node_thread_take(NodeThread *thread, const NodeAnswer *answer);
