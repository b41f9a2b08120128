/* mpirun -n 20 imbalance [even]: steps of equal work between reductions. Unless it is even, rank 7
 * solves three times as much, and ranks 16 and up also have a boundary to apply. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define STEPS 10
#define STRAGGLER 7
#define FIRST_AT_BOUNDARY 16

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* By the clock, so that a run has as many samples on any machine. */
static inline __attribute__((always_inline)) double work(double value, double ms, double factor) {
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 100000; i++)
            value = value * factor + 1;
    return value;
}

static __attribute__((noinline)) double assemble(double value, double ms) {
    return work(value, ms, 0.25);
}

static __attribute__((noinline)) double solve(double value, double ms) {
    return work(value, ms, 0.5);
}

static __attribute__((noinline)) double apply_boundary(double value, double ms) {
    return work(value, ms, 0.75);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    bool even = argc > 1;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double value = rank;
    for (int step = 0; step < STEPS; step++) {
        value = assemble(value, 6);
        value = solve(value, !even && rank == STRAGGLER ? 36 : 12);
        if (!even && rank >= FIRST_AT_BOUNDARY)
            value = apply_boundary(value, 12);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%g\n", value);
    MPI_Finalize();
    return 0;
}
