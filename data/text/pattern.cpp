#include <ringlet/data/text/pattern.hpp>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

[[noreturn]] void fail_with(int status) {
  char message[256] = {};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(message), sizeof(message));
  fail<InputError>("the tokenizer's regular expression failed: {}", message);
}

}  // namespace

struct Pattern::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
};

Pattern::Pattern(const std::string& expression) : compiled_(std::make_shared<Compiled>()) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  compiled_->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                                      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C,
                                      &status, &offset, nullptr));
  if (compiled_->code == nullptr) fail_with(status);
  pcre2_jit_compile(compiled_->code.get(), PCRE2_JIT_COMPLETE);  // where this fails, PCRE2 interprets
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t start) const {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  const int status = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), start, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) fail_with(status);
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
  return text.substr(ends[0], ends[1] - ends[0]);
}

}  // namespace ringlet
