#include <ringlet/data/text/split.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <sstream>
#include <unordered_set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>

namespace ringlet {
namespace {

constexpr int64_t kLettersPerDocument = 12, kMostLetters = int64_t{16} << 20;
constexpr int kMostProbes = 24;

// The same however many marks end the document.
uint64_t key_of(const Document& document) {
  Ids ids = document.ids;
  while (ids.size() > 1 && ids[ids.size() - 2] == ids.back()) ids = ids.first(ids.size() - 1);
  return hash_of(ids, 0x7261696E);
}

// Gives `visit` the place and the bit of each letter that stands for the key, as long as it returns true.
template <class Visit>
bool probe(uint64_t key, int probes, size_t letters, const Visit& visit) {
  Random random({key});
  for (int count = 0; count < probes; ++count) {
    const uint64_t bit = random.bits() % (4 * letters);
    if (!visit(bit / 4, 1 << bit % 4)) return false;
  }
  return true;
}

template <class Predicate>
Split divide(Documents documents, const TrainedText& trained, const Predicate& holds_out) {
  Split split;
  for (Document& document : documents) {
    const bool chosen = holds_out(document), known = chosen && trained.has(document);
    split.trained += int{known};
    (chosen && !known ? split.held_out : split.train).push_back(std::move(document));
  }
  return split;
}

}  // namespace

double SplitRule::place_of(const Document& document) const {
  return std::ldexp(static_cast<double>(hash_of(document.ids, seed) >> 11), -53);
}

TrainedText TrainedText::from_text(std::string_view text, const std::string& path) {
  TrainedText trained;
  for (std::istringstream words{std::string(text)}; !(words >> std::ws).eof();) {
    Run& run = trained.runs_.emplace_back();
    words >> run.rule.fraction >> run.rule.seed >> run.probes >> run.filter;
    if (words.fail() || run.probes < 1 || run.probes > kMostProbes ||
        !std::ranges::all_of(run.filter, [](char letter) { return letter >= 'a' && letter <= 'p'; })) {
      fail<InputError>("{}: its record of the text that it was trained on is damaged", path);
    }
  }
  return trained;
}

std::string TrainedText::to_text() const {
  std::string text;
  for (const Run& run : runs_) {
    text += fmt::format("{} {} {} {} ", run.rule.fraction, run.rule.seed, run.probes, run.filter);
  }
  return text;
}

bool TrainedText::has(const Document& document) const {
  const uint64_t key = runs_.empty() ? 0 : key_of(document);
  return std::ranges::any_of(runs_, [&](const Run& run) {
    const auto is_set = [&](size_t place, int bit) { return ((run.filter[place] - 'a') & bit) != 0; };
    return probe(key, run.probes, run.filter.size(), is_set) && !run.rule.holds_out(document);
  });
}

void TrainedText::add(const Documents& documents, const SplitRule& rule) {
  std::vector<uint64_t> keys;
  for (const Document& document : documents) {
    if (!has(document)) keys.push_back(key_of(document));
  }
  if (keys.empty()) return;
  const int64_t letters = std::min(kLettersPerDocument * std::ssize(keys), kMostLetters);
  Run run{rule, std::max(static_cast<int>(2 * letters / std::ssize(keys)), 1), std::string(letters, 'a')};
  for (const uint64_t key : keys) {
    probe(key, run.probes, run.filter.size(), [&](size_t place, int bit) {
      run.filter[place] = static_cast<char>('a' + ((run.filter[place] - 'a') | bit));
      return true;
    });
  }
  runs_.push_back(std::move(run));
}

Split split_by_content(Documents documents, SplitRule rule, const TrainedText& trained) {
  if (rule.fraction > 0 && rule.fraction < 1) {
    double lowest = 1, highest = 0;
    for (const Document& document : documents) {
      const double place = trained.has(document) ? 1 : rule.place_of(document);
      lowest = std::min(lowest, place);
      highest = std::max(highest, place);
    }
    if (lowest < 1) rule.fraction = std::min(std::max(rule.fraction, std::nextafter(lowest, 1.0)), highest);
  }
  Split split =
      divide(std::move(documents), trained, [&](const Document& each) { return rule.holds_out(each); });
  split.rule = rule;
  return split;
}

Split split_by_count(Documents documents, const SplitRule& rule, const DocumentRules& rules,
                     const TrainedText& trained) {
  const auto hash = [&](const Document& document) { return hash_of(ids_in_use(document, rules), rule.seed); };
  std::map<uint64_t, int64_t> copies;
  for (const Document& document : documents) ++copies[hash(document)];

  const int64_t total = std::ssize(documents);
  const int64_t wanted =
      rule.fraction > 0 ? std::max<int64_t>(std::llround(rule.fraction * static_cast<double>(total)), 1) : 0;
  const int64_t most = rule.fraction < 1 ? std::min(wanted, total - 1) : total;
  std::set<uint64_t> held_out;
  int64_t count = 0;
  for (const auto& [each, rows_alike] : copies) {
    if (count + rows_alike > most) continue;
    held_out.insert(each);
    count += rows_alike;
  }
  // Where every prompt has more copies than are wanted, the rarest is held out.
  if (wanted > 0 && count == 0 && copies.size() > 1) {
    held_out.insert(
        std::ranges::min_element(copies, {}, [](const auto& entry) { return entry.second; })->first);
  }
  return divide(std::move(documents), trained,
                [&](const Document& each) { return held_out.contains(hash(each)); });
}

int64_t remove_copies(Documents& documents, const Documents& others, const DocumentRules& rules,
                      const TrainedText& trained) {
  if (documents.empty()) return 0;
  std::unordered_set<uint64_t> hashes;
  for (const Document& other : others) hashes.insert(hash_of(ids_in_use(other, rules), 0));
  const auto is_copy = [&](const Document& document) {
    return hashes.contains(hash_of(ids_in_use(document, rules), 0)) || trained.has(document);
  };
  return std::erase_if(documents, is_copy);
}

}  // namespace ringlet
