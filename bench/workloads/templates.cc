// Work for the compiler: the heaviest templates of the standard library, instantiated many times.
#include <algorithm>
#include <functional>
#include <map>
#include <regex>
#include <sstream>
#include <unordered_map>
#include <variant>
#include <vector>

template <int N> struct Tagged {
    std::variant<int, double, std::string, std::vector<long>> value;
    bool operator<(const Tagged &other) const { return value < other.value; }
};

template <int N> std::size_t shuffle(const std::string &text) {
    std::map<Tagged<N>, std::function<std::size_t()>> ordered;
    std::unordered_map<std::string, std::vector<Tagged<N>>> groups;
    std::istringstream words(text);
    for (std::string word; words >> word;)
        groups[word].push_back({word});
    for (auto &[word, group] : groups) {
        std::stable_sort(group.begin(), group.end());
        ordered.emplace(group.front(), [size = word.size()] { return size + N; });
    }
    return ordered.empty() ? 0 : ordered.begin()->second();
}

template <int... N> std::size_t shuffle_all(const std::string &text) {
    return (shuffle<N>(text) + ...);
}

std::size_t work(const std::string &text, const std::string &pattern) {
    return shuffle_all<0, 1, 2>(std::regex_replace(text, std::regex(pattern), "$1"));
}
