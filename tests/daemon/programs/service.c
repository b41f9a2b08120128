/* Services for the trial of `everprof summary`. Each does the same work in every second.
 *
 *     service shop            takes orders; a build with -DREGRESSION checks each coupon again
 *     service ledger FILE     threads post entries; while FILE exists, they hold the lock too long
 */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "burn.h"

#define TICK_MS 20
#define CLERKS 8

static pthread_mutex_t book = PTHREAD_MUTEX_INITIALIZER;

#define WORK(us)                                                      \
    for (long end_us = cpu_time_us() + (us); cpu_time_us() < end_us;) \
        for (volatile int turn = 0; turn < 20000; turn++)

/* Ticks that were missed are not made up for. */
static void await_tick(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    usleep((useconds_t)(TICK_MS * 1000 - now.tv_nsec / 1000 % (TICK_MS * 1000)));
}

OWN_FUNCTION static void price_order(void) {
    WORK(1500);
}

#ifdef REGRESSION
OWN_FUNCTION static void check_coupons(void) {
    WORK(4500);
}
#endif

OWN_FUNCTION static void post_entry(bool is_slow) {
    WORK(200);
    pthread_mutex_lock(&book);
    if (is_slow)
        usleep(10000);
    pthread_mutex_unlock(&book);
}

static void *clerk(void *file) {
    for (;; await_tick())
        post_entry(access(file, F_OK) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    alarm(180);
    if (argc == 3 && strcmp(argv[1], "ledger") == 0) {
        for (int i = 1; i < CLERKS; i++)
            pthread_create(&(pthread_t){0}, NULL, clerk, argv[2]);
        clerk(argv[2]);
    }
    for (;; await_tick()) {
        price_order();
#ifdef REGRESSION
        check_coupons();
#endif
    }
}
