#include <apps/classification/split.hpp>

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet {
namespace {

using Keys = std::vector<ContentKey>;

constexpr double kUsualFraction = ReadOptions{}.held_out;
// The largest set that weights list whole, at 12 bytes a sample. mnist_ddp's models are themselves small.
constexpr size_t kMostDigits = 1 << 14, kMostPhotographs = 1 << 17;
constexpr size_t kListedOfLarger = 1 << 11;

// Pictures may have to be decoded for their keys, so the ranks share that work.
Keys keys_of(World& world, const Dataset& data) {
  if (data.samples.empty()) return {};
  const int64_t each = (data.size() + world.size() - 1) / world.size();
  const auto start_of = [&](int rank) { return data.samples.begin() + std::min(rank * each, data.size()); };
  Keys keys;
  world.take_time([&] {
    keys = content_keys({data.images, {start_of(world.rank()), start_of(world.rank() + 1)}}, world.threads());
  });
  const auto bytes = static_cast<int64_t>(each * sizeof(ContentKey));
  const Tensor own = Tensor::empty({bytes}, DType::u8);
  const Tensor all = Tensor::empty({bytes * world.size()}, DType::u8);
  keys.resize(each);
  backend().upload(own.raw_data(), keys.data(), bytes);
  world.group().all_gather(own, all);
  keys.resize(data.size());
  backend().download(keys.data(), all.raw_data(), keys.size() * sizeof(ContentKey));
  return keys;
}

// A set of samples, with their keys.
struct Part {
  Dataset& data;
  Keys keys;

  // Moves the marked samples to `other`, in place of those that it had.
  void give(const std::vector<bool>& marked, Part& other) {
    other.data = take(data, marked);
    other.keys.clear();
    const Keys all = std::exchange(keys, {});
    for (size_t index = 0; index < all.size(); ++index) {
      (marked[index] ? other.keys : keys).push_back(all[index]);
    }
  }

  template <class Test>
  int64_t drop_if(const Test& test) {
    std::vector<bool> marked(keys.size());
    for (size_t index = 0; index < keys.size(); ++index) marked[index] = test(keys[index]);
    Dataset dropped;
    Part bin{dropped};
    give(marked, bin);
    return dropped.size();
  }
};

// Sorted. Few keys are in both as a rule, so a table of their low bits spares sorting the others.
Keys in_both(const Keys& one, const Keys& other) {
  const auto suspects = [](const Keys& among, const Keys& of) {
    std::vector<bool> present(std::bit_ceil(64 * of.size()));
    const size_t mask = present.size() - 1;
    for (const ContentKey key : of) present[key & mask] = true;
    Keys found;
    std::ranges::copy_if(among, std::back_inserter(found),
                         [&](ContentKey key) { return present[key & mask]; });
    std::ranges::sort(found);
    return found;
  };
  const Keys of_other = suspects(other, one), of_one = suspects(one, of_other);
  Keys both;
  std::ranges::set_intersection(of_one, of_other, std::back_inserter(both));
  std::erase(both, kUnreadable);
  return both;
}

bool lists(const TrainedSet& set, ContentKey key) { return std::ranges::binary_search(set.keys, key); }

int64_t count_listed(const TrainedSet& set, const Keys& keys) {
  return std::ranges::count_if(keys, [&](ContentKey key) { return lists(set, key); });
}

TrainedSet describe_trained(const Keys& keys, double held_out, size_t most) {
  const size_t stride = keys.size() <= most ? 1 : keys.size() / kListedOfLarger;
  TrainedSet set{.complete = stride == 1, .held_out = held_out};
  for (size_t index = 0; index < keys.size(); ++index) {
    if (index % stride == 0 || place_of(keys[index]) < held_out) set.keys.push_back(keys[index]);
  }
  std::erase(set.keys, kUnreadable);
  std::ranges::sort(set.keys);
  return set;
}

class Splitter {
 public:
  Splitter(World& world, DataSplits& data, const ClassifierSettings& settings, const SavedModel& saved)
      : data_(data),
        settings_(settings),
        saved_(saved),
        before_(saved.card.value_or(ModelCard())),
        has_own_(!data.validation.samples.empty() || !data.test.samples.empty()),
        train_{data.train, keys_of(world, data.train)},
        validation_{data.validation, keys_of(world, data.validation)},
        test_{data.test, keys_of(world, data.test)} {}

  void run(ModelCard& card) {
    card.split = choose_rule();
    const double fraction = card.split.fraction.value_or(0);
    const bool scores_all = !settings_.trains() && !has_own_ && fraction == 0;
    // What was cut from a set that the weights know shares its fate, even if it holds no listed sample.
    const Keys cut_from = fraction > 0 && !card.split.by_position ? train_.keys : Keys();
    if (fraction > 0) hold_out(card.split.by_position, fraction);
    if (scores_all && !card.split.by_position) {
      train_.give(std::vector(train_.keys.size(), true), validation_);
    }

    const int64_t candidates = data_.validation.size() + data_.test.size();
    leave_out_trained(validation_, "validation", cut_from);
    leave_out_trained(test_, "test", {});
    if (data_.validation.samples.empty()) std::swap(data_.validation, data_.test);
    if (data_.validation.samples.empty() && (candidates > 0 || scores_all || fraction > 0))
      report_nothing_left();

    if (!settings_.trains()) return;
    card.trained = before_.trained;
    const bool digits = settings_.pipeline == Pipeline::digits;
    TrainedSet own = describe_trained(train_.keys, card.split.by_position ? 0 : fraction,
                                      digits ? kMostDigits : kMostPhotographs);
    if (std::ranges::count(card.trained, own) == 0) card.trained.push_back(std::move(own));
  }

 private:
  SplitRule choose_rule() {
    const std::optional<double>& given = settings_.held_out;
    if (settings_.resumes()) {
      // Format 1 had a fraction among its settings, whether it used it or not.
      if (has_own_ && before_.reading.format_1_samples) return {true, 0};
      return {before_.split.by_position, given.value_or(before_.split.fraction.value_or(kUsualFraction))};
    }
    if (given > 0 && !data_.validation.samples.empty()) {
      fail<InputError>("{} has a validation set of its own, so --val-fraction has no use", data_.origin);
    }
    if (has_own_) return {false, given.value_or(0)};
    if (before_.split.by_position && before_.trained_on == data_.fingerprint) return inherited_rule();
    if (saved_.card && before_.is_format_1()) {
      notice("{} does not record what it was trained on. Any of that in this data flatters the score.",
             saved_.file.path);
    }
    return {false, given ? *given : (settings_.trains() ? kUsualFraction : fraction_of_this_set())};
  }

  // Under the old rule a smaller fraction holds out a part of what a larger one does.
  SplitRule inherited_rule() {
    const std::optional<double>& given = settings_.held_out;
    const bool took_all = saved_.format_1_samples >= data_.train.size();
    const double most = took_all ? 0 : before_.split.fraction.value_or(given.value_or(kUsualFraction));
    if (given > most) {
      notice("{} was trained on all but a share of {} of this data, so no more is held out.",
             saved_.file.path, most);
    }
    const bool takes_given = given && (settings_.trains() || *given > 0);
    return {true, takes_given ? std::min(*given, most) : most};
  }

  // What the weights held out, if this is their set, however it has grown. Other data is scored whole.
  double fraction_of_this_set() const {
    double fraction = 0;
    for (const TrainedSet& set : before_.trained) {
      if (2 * count_listed(set, train_.keys) > std::ssize(set.keys)) fraction = set.held_out;
    }
    return fraction;
  }

  void hold_out(bool by_position, double fraction) {
    const int64_t all = data_.train.size();
    const std::vector<bool> held = by_position ? held_by_position(data_.train, fraction)
                                               : held_by_content(data_.train, train_.keys, fraction);
    // A resumed run keeps its training samples, even if the data has gained a validation set.
    Dataset unused;
    Part bin{unused};
    train_.give(held, data_.validation.samples.empty() ? validation_ : bin);
    notice("The data has no {} set, so {} of its {} {}images are held out.", has_own_ ? "validation" : "test",
           all - data_.train.size(), all, has_own_ ? "training " : "");
  }

  void leave_out_trained(Part& scored, const char* name, const Keys& cut_from) {
    if (scored.keys.empty()) return;
    const Keys copies = in_both(scored.keys, train_.keys);
    if (!copies.empty()) {
      notice("{} {} images are copies of training images, and are left out of the score.",
             scored.drop_if([&](ContentKey key) { return std::ranges::binary_search(copies, key); }), name);
    }

    int64_t trained = 0;
    for (const TrainedSet& set : before_.trained) {
      const bool needs_rule =
          !set.complete && count_listed(set, scored.keys) + count_listed(set, cut_from) > 0;
      trained += scored.drop_if(
          [&](ContentKey key) { return lists(set, key) || (needs_rule && place_of(key) >= set.held_out); });
    }
    if (trained > 0) {
      notice("{} images are left out of the score, since {} may have been trained on them.", trained,
             saved_.file.path);
    }
  }

  void report_nothing_left() {
    if (settings_.trains()) return notice("No image is left to score, so no weights are chosen as the best.");
    fail<InputError>("--eval: no image of {} is held out from training; --predict classifies any image",
                     data_.origin);
  }

  template <class... Args>
  void notice(fmt::format_string<Args...> text, Args&&... args) {
    data_.notices.push_back(fmt::format(text, std::forward<Args>(args)...));
  }

  DataSplits& data_;
  const ClassifierSettings& settings_;
  const SavedModel& saved_;
  ModelCard before_;
  bool has_own_;  // a validation or a test set
  Part train_, validation_, test_;
};

}  // namespace

void split_data(World& world, DataSplits& data, const ClassifierSettings& settings, const SavedModel& saved,
                ModelCard& card) {
  if (settings.trains() && data.train.samples.empty()) {
    fail<InputError>("{} has no training images", data.origin);
  }
  if (settings.trains() && data.classes.size() < 2) {
    fail<InputError>("{} has only the class {}; a classifier needs two or more", data.origin,
                     shown(data.classes[0]));
  }
  // The ranks are about to share work by these sizes.
  world.require_same(
      {{"the training data", fmt::format("{} samples, {}", data.train.size(), data.fingerprint)},
       {"the held-out data", fmt::format("{} samples", data.validation.size())},
       {"the test data", fmt::format("{} samples", data.test.size())}});
  Splitter(world, data, settings, saved).run(card);
}

}  // namespace ringlet
