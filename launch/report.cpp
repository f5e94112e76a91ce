#include <ringlet/launch/report.hpp>

#include <cerrno>
#include <cstdio>
#include <new>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet {

void BoardEntry::post(const comm::Failure& failure) {
  failure.text.copy(text, sizeof(text) - 1);
  state = failure.own ? State::failed : State::bystander;
}

void tell_user(const std::string& text) {
  // One write, so that the lines of several ranks do not mix.
  std::fputs(fmt::format("{}: {}\n", program_invocation_short_name, printable(text)).c_str(), stderr);
}

comm::Failure current_failure() {
  try {
    throw;
  } catch (const InputError& error) {
    return {2, error.what(), true};
  } catch (const std::bad_alloc&) {
    return {1, "out of host memory", true};
  } catch (const std::exception& error) {
    return {1, error.what(), true};
  } catch (...) {
    return {1, "an exception of an unknown type was thrown", true};
  }
}

}  // namespace ringlet
