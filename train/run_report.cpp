// What a run gives to its report.html. All of it happens after the run is saved.
#include <ringlet/core/error.hpp>
#include <ringlet/train/host_values.hpp>
#include <ringlet/train/report/page.hpp>
#include <ringlet/train/run.hpp>

namespace ringlet {

void Run::write_report(const std::string& remark) {
  on_main([&] {
    findings_.remark = remark;
    findings_.time = {.steps = progress_.step - first_step_,
                      .seconds = clock_.speed().train_seconds,
                      .phases = profile_ ? profile_->phase_seconds() : stepper_->phase_seconds(),
                      .ops = profile_ ? profile_->op_seconds() : std::map<std::string, double>(),
                      .is_on_host = world_.device() == Device::cpu};
    output_->write_report(task_, findings_);
  });
}

void Run::write_last_report() {
  // Resuming a finished run trains nothing, and must not erase the times of its steps.
  if (progress_.step == first_step_ && on_any_rank(world_, output_ && has_final_page(output_->folder())))
    return;
  const bool best_is_from_earlier_job = traits_.has_confusion && settings_.evaluates &&
                                        progress_.best_step >= 0 &&
                                        !findings_.scored.contains(HeldOut::validation);
  write_report(best_is_from_earlier_job ? score_best_weights_again() : "");
}

// Nothing of it is logged, and no failure of it fails the run. Returns a remark for the page, if it has one.
std::string Run::score_best_weights_again() {
  const int64_t step = step_of_best_weights();
  std::string cause;
  try {
    const Evaluation evaluation = evaluate_weights_of(step, HeldOut::validation);
    if (evaluation.score) findings_.scored[HeldOut::validation] = {step, *evaluation.score};
    if (evaluation.failed) cause = "the held-out data could not be read";
    if (evaluation.interrupted) cause = "a signal came";
  } catch (const InputError& error) {
    cause = error.what();
  }
  return cause.empty() ? "" : fmt::format("The best weights were not scored by class: {}.", cause);
}

}  // namespace ringlet
