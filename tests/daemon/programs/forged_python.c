/* Usage: forged_python WAY MILLISECONDS...
 * Has the symbols and structures of CPython 3.12, or of the version in MINOR, and forges them in
 * each of those ways while it spins in the function of that name. */
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "burn.h"

#ifndef MINOR
#define MINOR 12
#endif
#define AT(object, offset) (object)[(offset) / sizeof(uint64_t)]
#define ADDRESS(object) ((uint64_t)(uintptr_t)(object))
#define WILD UINT64_C(0xffff800000001000)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
const unsigned long Py_Version = 3 << 24 | MINOR << 16 | 0xf0;
uint64_t PyCode_Type[8] = {[4] = 192};
uint64_t _PyRuntime[128] = {1};
void PyEval_EvalCode(void);
void PyEval_EvalCode(void) {
}
void _PyEval_EvalFrameDefault(const char *way, long ms);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static volatile uint64_t interpreter[16], thread[32], frame[16], code[32], name[16], table[8];
static volatile uint64_t root_cframe[2];

#define WAY(function)                            \
    OWN_FUNCTION static void function(long ms) { \
        BURN(ms);                                \
    }
WAY(sound)
WAY(frame_cycle)
WAY(thread_cycle)
WAY(huge_name)
WAY(huge_table)
WAY(wild_code)
WAY(wild_frame)

static void build(volatile uint64_t *cframe, volatile uint64_t *entry) {
    AT(name, 16) = 4;
    AT(name, 32) = 1 << 2 | 1 << 5 | 1 << 6;
    AT(name, 40) = 'f' | 'a' << 8 | 'k' << 16 | 'e' << 24;
    AT(table, 16) = 0;
    AT(code, 8) = ADDRESS(PyCode_Type);
    AT(code, 64) = UINT64_C(7) << 32;
    AT(code, 112) = AT(code, 128) = ADDRESS(name);
    AT(code, 136) = ADDRESS(table);
    AT(frame, 0) = ADDRESS(code);
    AT(frame, 8) = ADDRESS(entry);
    AT(entry, 64) = UINT64_C(3) << 48;
    AT(cframe, 0) = ADDRESS(frame);
    AT(cframe, 8) = ADDRESS(root_cframe);
    AT(thread, 8) = 0;
    AT(thread, 16) = ADDRESS(interpreter);
    AT(thread, 56) = ADDRESS(cframe);
    AT(thread, 136) = pthread_self();
    AT(interpreter, 72) = ADDRESS(thread);
    AT(_PyRuntime, 40) = ADDRESS(interpreter);
}

#define FORGE(function, change)        \
    if (strcmp(way, #function) == 0) { \
        change;                        \
        function(ms);                  \
    }

OWN_FUNCTION void _PyEval_EvalFrameDefault(const char *way, long ms) {
    volatile uint64_t cframe[2], entry[16] = {0};
    build(cframe, entry);
    FORGE(sound, (void)0)
    FORGE(frame_cycle, AT(frame, 8) = ADDRESS(frame))
    FORGE(thread_cycle, (AT(thread, 8) = ADDRESS(thread), AT(thread, 136) = 0))
    FORGE(huge_name, AT(name, 16) = UINT64_MAX / 2)
    FORGE(huge_table, AT(table, 16) = UINT64_MAX)
    FORGE(wild_code, AT(frame, 0) = WILD)
    FORGE(wild_frame, AT(frame, 8) = WILD)
    AT(thread, 56) = AT(frame, 8) = 0;
}

int main(int argc, char **argv) {
    for (int i = 1; i + 1 < argc; i += 2)
        _PyEval_EvalFrameDefault(argv[i], number(argv[i + 1]));
    return 0;
}
