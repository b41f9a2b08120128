/* churn N: runs itself N times, a few at once. Each run maps its program and libc, and exits. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define AT_ONCE 2

int main(int argc, char **argv) {
    long n = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (long i = 0; n > 0 && i < n + AT_ONCE; i++) {
        pid_t pid;
        int status = 0;
        if (i >= AT_ONCE && (wait(&status) < 0 || status != 0))
            return 1;
        if (i < n && posix_spawn(&pid, argv[0], NULL, NULL, (char *[]){argv[0], NULL}, NULL) != 0)
            return 1;
    }
    return 0;
}
