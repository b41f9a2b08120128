// Runs the copies of unit.cc for so many seconds of CPU, the Nth with a chance of 1/N.
#include <algorithm>
#include <ctime>
#include <random>
#include <string>
#include <vector>

using Words = std::vector<std::string>;
using Unit = std::size_t (*)(const Words &);
extern "C" Unit __start_units[], __stop_units[];

int main(int, char **argv) {
    std::mt19937 random;
    std::vector<Unit> units(__start_units, __stop_units);
    std::shuffle(units.begin(), units.end(), random);
    std::vector<double> chances;
    while (chances.size() < units.size())
        chances.push_back(1.0 / (chances.size() + 1));
    std::discrete_distribution<> pick(chances.begin(), chances.end());
    Words words(300);
    for (auto &word : words)
        word = {char('a' + random() % 26), char('a' + random() % 26)},
        word += std::to_string(random() % 100000);
    while (std::clock() < std::stod(argv[1]) * CLOCKS_PER_SEC)
        units[pick(random)](words);
}
