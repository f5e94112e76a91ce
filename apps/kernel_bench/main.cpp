// kernel_bench: checks each kernel against float64, then times it beside the vendor's library.
#include <algorithm>
#include <cstdio>
#include <optional>
#include <set>
#include <sstream>

#include <apps/kernel_bench/report.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/cuda/devices.hpp>
#include <ringlet/train/flags.hpp>

namespace ringlet::bench {
namespace {

struct Options {
  std::string device = "auto", op = "all", shapes, precision = "all", rungs, json, plot;
  bool check = false, flush = true;
  int repeats = 20, threads = 1;
};

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  Flags flags("Checks each kernel against float64, then times it beside the vendor's library.");
  std::vector<std::string> ops = {"all", "conv"};
  ops.insert(ops.end(), kOpNames.begin(), kOpNames.end());
  flags.choice("--device", options.device, {"auto", "cpu", "cuda", "sim"},
               "On sim, counts take the place of times");
  flags.choice("--op", options.op, ops,
               "conv is all three passes; gemm_bf16 has its operands as BF16 in memory");
  flags.text("--shape", options.shapes,
             "Shapes, with spaces between them: MxNxK[,nn|nt|tn|tt], "
             "BATCHxHEIGHTxWIDTHxINxOUT[,k3][,s1][,p0][,g1] or ROWSxCLASSES, each with an optional ,fused or "
             ",unaligned. Or the sets recipes and squares (the default), small (the default on sim) and "
             "awkward (added by --check)");
  flags.choice("--precision", options.precision, {"all", "fp32", "tf32", "bf16"},
               "Of the products' operands");
  flags.text("--rung", options.rungs,
             "Only these, as in split_k,vendor; chosen is the one that training uses");
  flags.toggle("--check", options.check, "Only check the results");
  flags.number("--repeats", options.repeats, "Timed runs of each kernel, at most", {1, 10000});
  flags.toggle("--no-flush", options.flush, "Leave the L2 cache warm between runs", false);
  flags.number("--threads", options.threads, "Of the CPU's kernels", {1, 1024});
  flags.text("--json", options.json, "Write the results to this file");
  flags.text("--plot", options.plot, "Draw them in this SVG file");
  if (!flags.parse(argc, argv)) return std::nullopt;

  if (options.device == "auto") {
    const GpuSurvey gpus = cuda::survey_gpus();
    if (gpus.usable == 0 && !gpus.problem.empty()) {
      fail<InputError>("{}\nOr pass --device cpu.", gpus.problem);
    }
    options.device = gpus.usable > 0 ? "cuda" : "cpu";
  }
  if (!flags.given("--shape")) {
    options.shapes = options.device == "sim" ? "small" : "recipes squares";
    if (options.check) options.shapes += " awkward";
  }
  return options;
}

std::unique_ptr<Rig> make_rig(const Options& options) {
  const BackendOptions backend{.threads = options.threads, .sim_checks = true};
#ifdef RINGLET_HAS_CUDA
  if (options.device == "cuda") return cuda::make_rig(backend);
#endif
#ifdef RINGLET_HAS_SIM
  if (options.device == "sim") return sim::make_rig(backend);
#endif
  // A device that this build lacks says so, and how to get it.
  if (options.device == "cuda") cuda::make_backend(backend);
  if (options.device == "sim") sim::make_backend(backend);
  return make_cpu_rig(backend);
}

class Bench {
 public:
  explicit Bench(const Options& options) : options_(options), rig_(make_rig(options)) {
    std::istringstream rungs(options.rungs);
    for (std::string rung; std::getline(rungs, rung, ',');) wanted_rungs_.insert(rung);
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
      if (rig_->has(precision) && (options.precision == "all" || options.precision == name_of(precision))) {
        precisions_.push_back(precision);
      }
    }
    if (precisions_.empty()) {
      fail<InputError>("--precision {} needs a GPU of sm_80 or later, or --device sim", options.precision);
    }

    cases_ = parse_shapes(options.shapes, rig_->backend().device());
    std::erase_if(cases_, [&](const Case& the_case) {
      const std::string op = name_of(the_case.op);
      return options.op != "all" && op != options.op && !(options.op == "conv" && op.starts_with("conv"));
    });
    if (cases_.empty()) {
      fail<InputError>("--shape \"{}\" holds no shape for --op {}", options.shapes, options.op);
    }

    report_ = {options.device, rig_->backend().description()};
    if (!options.check) report_.mode = options.device == "sim" ? Mode::count : Mode::time;
  }

  // Prints the table as it goes.
  const Report& run() {
    if (report_.mode == Mode::time) {
      report_.copy_bandwidth = stopwatch_.emplace(*rig_, options_.repeats, options_.flush).copy_bandwidth();
      for (const Precision precision : precisions_) report_.peaks[precision] = rig_->peak(precision);
    }
    fmt::print("{}", table_heading(report_));
    for (const Case& the_case : cases_) {
      CaseResults of_case{the_case};
      try {
        run_case(of_case);
      } catch (const OutOfMemory& error) {
        // A small GPU may pass over a recipe's largest shapes, but not over one that the user typed.
        if (the_case.source.empty()) fail("{}: {}", of_case.title(), error.what());
        notify(fmt::format("leaving out {}: {}", of_case.title(), error.what()));
      }
      if (of_case.results.empty()) continue;
      fmt::print("{}", table_rows(of_case));
      std::fflush(stdout);
      report_.cases.push_back(std::move(of_case));
    }
    if (report_.cases.empty()) {
      fail<InputError>("no kernel of this device matches --op, --shape, --precision and --rung");
    }
    for (const std::string& rung : wanted_rungs_) {
      if (rung != "chosen" && !met_rungs_.contains(rung)) {
        notify(fmt::format("no rung \"{}\" takes these shapes", rung));
      }
    }
    return report_;
  }

 private:
  void notify(const std::string& note) {
    if (notes_.insert(note).second) fmt::print(stderr, "kernel_bench: {}\n", note);
  }

  // On the simulator the vendor is only a test's double, so it runs only when named.
  bool wanted(const Contender& contender) const {
    if (wanted_rungs_.empty()) return options_.device != "sim" || contender.rung != Contender::kVendor;
    return wanted_rungs_.contains(contender.rung) || (contender.chosen && wanted_rungs_.contains("chosen"));
  }

  void run_case(CaseResults& of_case) {
    if (of_case.the_case.op == Op::gemm_bf16 && precisions_.back() != Precision::bf16) return;
    const Workload work(rig_->backend(), of_case.the_case);
    std::vector<Result>& results = of_case.results;
    for (const Precision precision : precisions_) {
      for (const Contender& contender : rig_->contenders(work, precision)) {
        met_rungs_.insert(contender.rung);
        if (!wanted(contender)) continue;
        try {
          results.push_back(run_contender(work, contender));
        } catch (const InputError& missing_library) {
          notify(fmt::format("no comparison with the vendor: {}", missing_library.what()));
        }
      }
    }
    for (const Result& vendor : results) {
      if (vendor.rung != Contender::kVendor || !vendor.speed) continue;
      for (Result& result : results) {
        if (result.speed && result.precision == vendor.precision) {
          result.speed->vendor_ratio = vendor.speed->seconds / result.speed->seconds;
        }
      }
    }
  }

  Result run_contender(const Workload& work, const Contender& contender) {
    Result result{contender.rung, contender.setting, contender.chosen, work.check(contender)};
    if (!result.verdict.problem.empty()) return result;
    if (report_.mode == Mode::count) result.counters = rig_->count(contender.run);
    if (report_.mode == Mode::time) {
      const Timing timing = stopwatch_->time(contender.run);
      const double operations = work.the_case().operations(), bytes = work.the_case().bytes();
      const double least =
          std::max(operations / report_.peaks.at(contender.setting), bytes / report_.copy_bandwidth);
      result.speed = {timing, operations / timing.seconds / 1e9, bytes / timing.seconds / 1e9,
                      least / timing.seconds};
    }
    return result;
  }

  Options options_;
  std::unique_ptr<Rig> rig_;
  std::optional<Stopwatch> stopwatch_;
  std::vector<Precision> precisions_;
  std::vector<Case> cases_;
  std::set<std::string> wanted_rungs_, met_rungs_, notes_;
  Report report_;
};

int run(const Options& options) {
  Bench bench(options);
  // Opened first, so that a bad path costs no measurements.
  std::optional<AtomicFile> json, plot;
  if (!options.json.empty()) json.emplace(options.json);
  if (!options.plot.empty()) plot.emplace(options.plot);
  const Report& report = bench.run();
  if (json) {
    json->write(as_json(report));
    json->commit();
  }
  if (plot) {
    plot->write(as_svg(report));
    plot->commit();
  }

  int checked = 0, wrong = 0;
  for (const CaseResults& of_case : report.cases) {
    for (const Result& result : of_case.results) {
      ++checked;
      if (!result.verdict.problem.empty()) ++wrong;
    }
  }
  fmt::print("\n{} results checked against float64, {} wrong\n", checked, wrong);
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace ringlet::bench

int main(int argc, char** argv) {
  try {
    const auto options = ringlet::bench::parse_options(argc, argv);
    return options ? ringlet::bench::run(*options) : 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "kernel_bench: {}\n", error.what());
    return dynamic_cast<const ringlet::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
