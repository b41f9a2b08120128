// One compilation unit of the large program that bench/dwarf.py links. KIND picks which.
#include <algorithm>
#include <string>
#include <vector>

using Words = std::vector<std::string>;

#if KIND == 0
#include <regex>
static std::size_t work(const Words &words) {
    const std::regex pattern("([a-m]+)(\\d{2,})|x[^y]*y");
    std::size_t size = 0;
    for (const auto &word : words)
        size += std::regex_replace(word, pattern, "$2$1").size();
    return size;
}
#elif KIND == 1
#include <map>
#include <unordered_map>
static std::size_t work(const Words &words) {
    std::unordered_map<std::string, std::vector<std::size_t>> places;
    std::multimap<std::size_t, std::string> by_count;
    for (std::size_t i = 0; i < words.size(); i++)
        places[words[i].substr(0, 2)].push_back(i);
    for (const auto &[word, at] : places)
        by_count.emplace(at.size(), word);
    return by_count.count(1);
}
#elif KIND == 2
#include <deque>
#include <variant>
static std::size_t work(const Words &words) {
    std::deque<std::variant<std::size_t, std::string>> values;
    for (const auto &word : words)
        word[0] % 2 ? values.emplace_back(word) : values.emplace_front(word.size() * word[0]);
    std::stable_sort(values.begin(), values.end());
    return std::unique(values.begin(), values.end()) - values.begin();
}
#else
#include <queue>
#include <set>
static std::size_t work(const Words &words) {
    std::priority_queue<std::pair<char, std::size_t>> queue;
    std::set<std::size_t> seen;
    for (const auto &word : words)
        queue.emplace(word[1], word.size() * word[0]);
    for (; !queue.empty(); queue.pop())
        seen.insert(queue.top().second);
    return seen.size();
}
#endif

// Each copy adds itself to the table that unit_driver.cc reads.
[[gnu::used, gnu::section("units")]] static std::size_t (*entry)(const Words &) = work;
