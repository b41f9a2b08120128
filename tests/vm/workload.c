/* Known work for the guest's tests.
 *   workload split ROUNDS   3/4 in heavy(), 1/4 in light(); prints the instructions that took
 *   workload hash ROUNDS    has the kernel's wp512 module hash 64 KiB a round */
#include <err.h>
#include <linux/if_alg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LIGHT_TURNS 202253UL /* keeps no step with the timer tick or the periods in use */
#define INSTRUCTIONS_PER_TURN 2

/* In assembly, so that the number of instructions is known. Other hosts only lint this file. */
static inline __attribute__((always_inline)) void spin(unsigned long turns) {
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(turns) : : "cc");
#else
    errx(EXIT_FAILURE, "%lu turns need arm64", turns);
#endif
}

static __attribute__((noinline)) void heavy(void) {
    spin(3 * LIGHT_TURNS);
}

static __attribute__((noinline)) void light(void) {
    spin(LIGHT_TURNS);
}

static void split(unsigned long rounds) {
    for (unsigned long i = 0; i < rounds; i++) {
        heavy();
        light();
    }
    printf("%lu\n", rounds * 4 * LIGHT_TURNS * INSTRUCTIONS_PER_TURN);
}

static void hash(unsigned long rounds) {
    static char block[65536];
    struct sockaddr_alg address = {
        .salg_family = AF_ALG, .salg_type = "hash", .salg_name = "wp512"};
    int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);
    if (algorithm < 0 || bind(algorithm, (struct sockaddr *)&address, sizeof address) < 0)
        err(EXIT_FAILURE, "wp512");
    int operation = accept(algorithm, NULL, NULL);
    for (unsigned long i = 0; i < rounds; i++)
        if (write(operation, block, sizeof block) < 0)
            err(EXIT_FAILURE, "write");
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "split") == 0)
        split(strtoul(argv[2], NULL, 10));
    else if (argc == 3 && strcmp(argv[1], "hash") == 0)
        hash(strtoul(argv[2], NULL, 10));
    else
        errx(2, "usage: workload split|hash ROUNDS");
    return EXIT_SUCCESS;
}
