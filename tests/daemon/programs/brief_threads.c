/* brief_threads MS: spends that much CPU time in `steady`, and then as much in `brief`, in threads
 * that live for half a millisecond each. */
#include <pthread.h>

#include "burn.h"

#define THREAD_US 500

OWN_FUNCTION static void steady(long ms) {
    BURN(ms);
}

OWN_FUNCTION static void *brief(void *unused) {
    while (cpu_time_us() < THREAD_US)
        for (volatile int turn = 0; turn < 20000; turn++) {
        }
    return unused;
}

int main(int argc, char **argv) {
    long ms = argc > 1 ? number(argv[1]) : 0;
    steady(ms);
    for (long i = 0; i < ms * 1000 / THREAD_US; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, brief, NULL) != 0 || pthread_join(thread, NULL) != 0)
            errx(1, "cannot run a thread");
    }
    return 0;
}
