/* Three seconds of work for `make demo`, spread over this program, libc, libm and the kernel. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#define SECONDS 3
#define NUMBERS 20000

static uint32_t numbers[NUMBERS];

__attribute__((noinline)) static unsigned count_primes(unsigned limit) {
    unsigned count = 0;
    for (unsigned candidate = 2; candidate < limit; candidate++) {
        unsigned divisor = 2;
        while (divisor * divisor <= candidate && candidate % divisor != 0)
            divisor++;
        count += divisor * divisor > candidate;
    }
    return count;
}

__attribute__((noinline)) static unsigned collatz_steps(uint64_t number) {
    unsigned steps = 0;
    for (; number > 1; steps++)
        number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

static int compare_numbers(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

int main(void) {
    volatile double sink = 0;
    while (clock() < SECONDS * CLOCKS_PER_SEC) {
        if (getrandom(numbers, sizeof numbers, 0) < 0) {
            perror("getrandom");
            return EXIT_FAILURE;
        }
        qsort(numbers, NUMBERS, sizeof *numbers, compare_numbers);
        sink += count_primes(100000 + numbers[0] % 2);
        for (int i = 0; i < NUMBERS; i++)
            sink += sin(numbers[i]) + collatz_steps(numbers[i] % 1000);
    }
    return EXIT_SUCCESS;
}
