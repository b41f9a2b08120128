/* A library for Python to call. Its marks are functions that differ only in their names, so a
 * sample's symbol tells which call it was taken in. */
#include <dlfcn.h>

#include "burn.h"

// clang-format off
#define MARK(number) \
    void mark_##number(long ms); \
    void mark_##number(long ms) { \
        FOR_CPU_MS(ms) for (volatile int turn = 0; turn < 50000 + (number); turn++); \
    }
#define MARKS(tens) \
    MARK(tens##0) MARK(tens##1) MARK(tens##2) MARK(tens##3) MARK(tens##4) \
    MARK(tens##5) MARK(tens##6) MARK(tens##7) MARK(tens##8) MARK(tens##9)

MARKS(1)
MARKS(2)
MARKS(3)
// clang-format on

int call_back(int (*function)(void));
int call_back(int (*function)(void)) {
    return function() + 1;
}

/* The caller holds the GIL. */
int run_in_subinterpreter(const char *source);
int run_in_subinterpreter(const char *source) {
    void *(*swap)(void *) = dlsym(RTLD_DEFAULT, "PyThreadState_Swap");
    void *(*get)(void) = dlsym(RTLD_DEFAULT, "PyThreadState_Get");
    void *(*begin)(void) = dlsym(RTLD_DEFAULT, "Py_NewInterpreter");
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    void (*end)(void *) = dlsym(RTLD_DEFAULT, "Py_EndInterpreter");
    void *outer = get();
    void *inner = begin();
    int status = run(source, NULL);
    end(inner);
    swap(outer);
    return status;
}
