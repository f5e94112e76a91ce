// --explain and --no-overlap, which every DataParallel of a launched program obeys.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/core/journal.hpp>
#include <ringlet/core/process_group.hpp>

namespace ringlet {

struct StudyOptions {
  bool explains = false;
  bool overlaps = true;
  std::string folder = ".";  // of the drawing
};
StudyOptions& study_options();
// One for each DataParallel.
int steps_explained();

// One step as all ranks saw it. The graph and the collectives are rank 0's.
struct StepAccount {
  struct Rank {
    std::vector<int32_t> samples;
    std::vector<Journal::Send> sends;
    int64_t counted = 0;  // by the transport itself
  };

  std::string transport;  // the group's name
  std::vector<Journal::Op> graph;
  std::vector<Journal::Collective> collectives;
  std::vector<Rank> ranks;

  // The collectives that are buckets, in the order in which they left.
  std::vector<size_t> buckets() const;
  // Why no sends are known, or nothing if they are.
  std::optional<std::string> why_no_sends() const;
};

// Listens from now on.
class Explainer {
 public:
  explicit Explainer(ProcessGroup& group);

  // Collective. Rank 0 prints what has happened, and draws it.
  void conclude();

 private:
  ProcessGroup& group_;
  int64_t sent_before_;
  std::optional<Journal> journal_;
};

std::string step_as_text(const StepAccount& step);
std::string step_as_svg(const StepAccount& step);

// Words that both forms use.
std::string describe_samples(const std::vector<int32_t>& samples);
std::string describe_leg(const Journal::Leg& leg);
std::string describe_bucket(const StepAccount& step, size_t number);
// As in "31,424".
std::string with_commas(int64_t number);

}  // namespace ringlet
