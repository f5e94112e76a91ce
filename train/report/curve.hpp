// A series of any length in a fixed amount of memory, and a chart of several.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringlet {

// Once there are too many points to draw, neighbours are joined in pairs, again and again. A stretch keeps
// its extremes, so one bad step in a million still shows.
class Curve {
 public:
  struct Reading {
    double step, value;
  };
  struct Stretch {
    int64_t count;
    double step_sum, value_sum, least, most;

    Reading mean() const {
      return {step_sum / static_cast<double>(count), value_sum / static_cast<double>(count)};
    }
    void join(const Stretch& other);
  };

  // Values that no chart could hold, such as NaN, are left out.
  void add(const Reading& reading);

  const std::vector<Stretch>& stretches() const { return stretches_; }
  int64_t readings_per_stretch() const { return width_; }
  // These three need a reading. Of equal values, the earliest counts.
  const Reading& last() const { return last_; }
  const Reading& lowest() const { return lowest_; }
  const Reading& highest() const { return highest_; }

 private:
  static constexpr size_t kMostStretches = 512;

  std::vector<Stretch> stretches_;
  int64_t width_ = 1;
  Reading last_{}, lowest_{}, highest_{};
};

struct ChartLine {
  const Curve* curve;  // not empty
  std::string name, colour;
};

// An SVG, by step. With `may_be_logarithmic`, values that span decades get such an axis.
std::string draw_curves(const std::string& title, const std::vector<ChartLine>& lines,
                        bool may_be_logarithmic);

}  // namespace ringlet
