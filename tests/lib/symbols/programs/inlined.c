/* The one instruction at `marker` lies in inner, inlined in middle, inlined in outer. */
volatile int inlined_sink;
void outer(int n);

__attribute__((always_inline)) static inline void inner(void) {
    __asm__ volatile("marker: nop" ::: "memory"); /* line: inner */
}

__attribute__((always_inline)) static inline void middle(int n) {
    inlined_sink = n;
    inner(); /* line: middle */
    inlined_sink = n + 1;
}

void outer(int n) {
    inlined_sink = -n;
    middle(n); /* line: outer */
    inlined_sink = 0;
}
