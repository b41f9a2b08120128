/* A test makes twins of this by replacing the word in capitals. */
__attribute__((always_inline)) static inline void TWIN_inner(long n) {
    for (volatile long i = 0; i < n; i++) /* line: TWIN_inner */
        continue;
}

#ifndef LINKAGE
#define LINKAGE
#endif

__attribute__((noinline)) LINKAGE long TWIN(long n) {
    TWIN_inner(n); /* line: TWIN_outer */
    return n * 3;
}
long (*volatile TWIN_address)(long) = TWIN;
