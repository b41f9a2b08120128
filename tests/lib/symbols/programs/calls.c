/* Each call_NAME calls NAME through the PLT. */
extern int first(void), second(void), taken(void);
int call_first(void), call_second(void), call_taken(void), call_chosen(void);
int (*take(void))(void);

int call_first(void) {
    return first() + 1;
}

int call_second(void) {
    return second() + 2;
}

/* A function whose address is also taken gets an entry in .plt.got. */
int (*take(void))(void) {
    return taken;
}

int call_taken(void) {
    return taken() + 3;
}

static int chosen_fast(void) {
    return 4;
}

__attribute__((used)) static int (*choose(void))(void) {
    return chosen_fast;
}

__attribute__((ifunc("choose"), visibility("hidden"))) int chosen(void);

int call_chosen(void) {
    return chosen() + 5;
}
