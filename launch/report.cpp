#include <ringlet/launch/report.hpp>

#include <cerrno>
#include <cstdio>
#include <new>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/launch/limits.hpp>

namespace ringlet {

void BoardEntry::post(const comm::Failure& failure) {
  failure.text.copy(text, sizeof(text) - 1);
  is_loss = failure.is_loss;
  state = failure.own ? State::failed : State::bystander;
}

void BoardEntry::post_run_folder(const std::string& folder) {
  char* spare = run_folders[1 - latest_folder];
  spare[folder.copy(spare, sizeof(run_folders[0]) - 1)] = '\0';
  latest_folder = 1 - latest_folder;
}

void tell_user(const std::string& text) {
  // One write, so that the lines of several ranks do not mix.
  std::fputs(fmt::format("{}: {}\n", program_invocation_short_name, printable(text)).c_str(), stderr);
}

comm::Failure current_failure() {
  try {
    throw;
  } catch (const InputError& error) {
    const std::string text = naming_the_limit(error.what());
    return {text == error.what() ? 2 : 1, text, true};
  } catch (const comm::RankLost& error) {
    return {1, naming_the_limit(error.what()), true, true};
  } catch (const std::bad_alloc&) {
    return {1, "out of host memory", true};
  } catch (const std::exception& error) {
    return {1, naming_the_limit(error.what()), true};
  } catch (...) {
    return {1, "an exception of an unknown type was thrown", true};
  }
}

}  // namespace ringlet
