/* spin [MILLISECONDS | /GATE]...: burns CPU in one function, which -DHOT=NAME renames. It also
 * serves as a library. */
#include "burn.h"

#ifndef HOT
#define HOT hot
#endif

long filler_before(long value), filler_after(long value);
void HOT(long ms);

OWN_FUNCTION long filler_before(long value) {
    return value * 3;
}

OWN_FUNCTION void HOT(long ms) {
    BURN(ms);
}

OWN_FUNCTION long filler_after(long value) {
    return value * 5;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '/')
            gate(argv[i]);
        else
            HOT(number(argv[i]));
    }
    return 0;
}
