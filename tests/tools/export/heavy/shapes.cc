// Templates, nested inlined calls, and loops that are unrolled and vectorised.
#include <algorithm>
#include <map>
#include <vector>

extern "C" unsigned sum(const unsigned *numbers, unsigned n) {
    unsigned total = 0;
    for (unsigned i = 0; i < n; i++)
        total += numbers[i] * 3;
    return total;
}

int main(int argc, char **) {
    std::vector<unsigned> numbers;
    std::map<unsigned, int> seen;
    for (int i = 0; i < argc * 100; i++)
        numbers.push_back(i % 3 && i % 5 ? i * 7 % 31 : seen[i]++);
    std::sort(numbers.begin(), numbers.end());
    return sum(numbers.data(), numbers.size()) == 1;
}
