// Standard containers and algorithms, whose code is mostly inlined.
#include "workload.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <unordered_map>
#include <vector>

static std::vector<std::string> make_words(uint64_t &state)
{
    std::vector<std::string> words(5000);
    std::generate(words.begin(), words.end(), [&state] {
        state = scramble(state);
        return std::to_string(state % 3000);
    });
    return words;
}

template <typename Map> static size_t count_repeats(const std::vector<std::string> &words)
{
    Map counts;
    for (const auto &word : words)
        counts[word]++;
    return std::accumulate(counts.begin(), counts.end(), size_t{0},
                           [](size_t sum, const auto &entry) { return sum + entry.second - 1; });
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    uint64_t state = 1;
    size_t repeats = 0;
    for (clock_t deadline = deadline_after(argv[1]); clock() < deadline;) {
        auto words = make_words(state);
        repeats += count_repeats<std::map<std::string, size_t>>(words);
        repeats += count_repeats<std::unordered_map<std::string, size_t>>(words);
        std::sort(words.begin(), words.end());
        repeats += words.end() - std::unique(words.begin(), words.end());
    }
    return repeats == 0;
}
