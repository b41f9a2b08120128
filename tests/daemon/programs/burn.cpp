// Burns 100 ms of CPU in a member of a template.
#include <vector>

#include "burn.h"

namespace shapes {
template <typename T> struct Grid {
    OWN_FUNCTION void fill(const std::vector<T> &) const { BURN(100); }
};
}

int main() {
    shapes::Grid<int>().fill({1});
}
