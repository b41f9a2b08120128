/* Never run. Each call to depthN() stands inside N loops, whatever a compiler makes of them. */
#define OPAQUE __attribute__((weak, noinline))

static volatile int sink;

OPAQUE int more(void) {
    return sink;
}

OPAQUE void depth0(int value) {
    sink = value;
}

OPAQUE void depth1(int value) {
    sink = value;
}

OPAQUE void depth2(int value) {
    sink = value;
}

OPAQUE void depth3(int value) {
    sink = value;
}

OPAQUE __attribute__((cold)) void rarely(void) {
    sink = 0;
}

void nested(void) {
    depth0(0);
    do {
        depth1(1);
        do {
            depth2(2);
            do
                depth3(3);
            while (more());
        } while (more());
    } while (more());
}

void siblings(int n) {
    for (int i = 0; i < n; i++) {
        depth1(i);
        for (int k = more(); k > 0; k--)
            depth2(k);
        for (int k = more(); k < 0; k++)
            depth2(k);
    }
    depth0(n);
    while (more())
        depth1(n);
}

/* Cases that differ in more than a value, so that they need a table of jumps. */
#define CASES(call)          \
    case 0:                  \
        call(more());        \
        break;               \
    case 1:                  \
        call(sink);          \
        break;               \
    case 2:                  \
        call(sink * 3);      \
        sink = 2;            \
        break;               \
    case 3:                  \
        call(more() + sink); \
        break;               \
    case 4:                  \
        sink = 4;            \
        call(more() / 5);    \
        break;               \
    case 5:                  \
        call(5);             \
        sink++;              \
        break;               \
    case 6:                  \
        call(6);             \
        sink ^= 6;           \
        break;               \
    case 7:                  \
        sink--;              \
        call(7);             \
        break;               \
    case 8:                  \
        call(8);             \
        sink |= 8;           \
        break;               \
    case 9:                  \
        call(9);             \
        sink *= 9;           \
        break;               \
    case 10:                 \
        call(10);            \
        sink >>= 1;          \
        break;               \
    default:                 \
        break

void switches(void) {
    switch (more()) { CASES(depth0); }
    do {
        switch (more()) { CASES(depth1); }
    } while (more());
    switch (more()) { CASES(depth0); }
    do {
        switch (more()) { CASES(depth1); }
    } while (more());
}

void unlikely(void) {
    do {
        depth1(1);
        if (more() == 7) {
            rarely();
            depth1(7);
            sink = 7;
        }
    } while (more());
}

void threaded(void) {
    static const void *const labels[] = {&&one, &&two, &&end};
    depth0(0);
    goto *labels[more()];
one:
    depth1(1);
    goto *labels[more()];
two:
    depth1(sink);
    goto *labels[more()];
end:
    depth0(3);
}

static inline __attribute__((always_inline)) void helper(void) {
    do
        depth1(1);
    while (more());
}

void inlined(void) {
    depth0(0);
    helper();
}
