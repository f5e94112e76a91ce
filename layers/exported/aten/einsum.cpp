// einsum as batched products, from left to right.
#include <ringlet/layers/exported/operators.hpp>

#include <sstream>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet::exported::aten {
namespace {

// A tensor with a letter for each dimension.
struct Term {
  std::string letters;
  Tensor tensor;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  int64_t size(char letter) const { return tensor.size(static_cast<int64_t>(letters.find(letter))); }

  Tensor in_order(const std::string& wanted) const {
    Dims order;
    for (const char letter : wanted) {
      if (!has(letter)) fail("no operand has the letter {}", shown(std::string(1, letter)));
      order.push_back(static_cast<int64_t>(letters.find(letter)));
    }
    return permute(tensor, order);
  }

  void sum_all_but(const std::string& needed) {
    for (int dim = static_cast<int>(letters.size()) - 1; dim >= 0; --dim) {
      if (needed.find(letters[dim]) != std::string::npos) continue;
      tensor = sum(tensor, dim);
      letters.erase(dim, 1);
    }
  }

  // [each of `batch`, all of `rows`, all of `columns`]
  Tensor as_matrices(const std::string& batch, const std::string& rows, const std::string& columns) const {
    Dims sizes;
    for (const char letter : batch) sizes.push_back(size(letter));
    for (const std::string& group : {rows, columns}) {
      sizes.push_back(1);
      for (const char letter : group) sizes[sizes.size() - 1] *= size(letter);
    }
    return reshape(in_order(batch + rows + columns), sizes);
  }
};

// Sums over the shared letters that are not `needed` later.
Term product(Term a, Term b, const std::string& needed) {
  a.sum_all_but(needed + b.letters);
  b.sum_all_but(needed + a.letters);
  std::string batch, rows, inner, columns;
  for (const char letter : a.letters)
    (!b.has(letter) ? rows : (needed.find(letter) != std::string::npos ? batch : inner)) += letter;
  for (const char letter : b.letters) {
    if (!a.has(letter)) columns += letter;
  }
  const Tensor y = matmul(a.as_matrices(batch, rows, inner), b.as_matrices(batch, inner, columns));
  Dims sizes(std::span(y.shape().sizes()).first(batch.size()));
  for (const char letter : rows) sizes.push_back(a.size(letter));
  for (const char letter : columns) sizes.push_back(b.size(letter));
  return {batch + rows + columns, reshape(y, sizes)};
}

// The dimensions under "..." get digits, aligned at the right as they broadcast.
std::string spelled_out(std::string letters, size_t hidden) {
  const std::string digits = "76543210";
  const size_t dots = letters.find("...");
  if (dots == std::string::npos) return letters;
  return letters.replace(dots, 3, digits.substr(digits.size() - std::min(hidden, digits.size())));
}

// Without an arrow: the dots, then the letters that occur once, in alphabetical order.
std::string implied_result(std::string inputs) {
  std::string result = "...";
  std::ranges::sort(inputs);
  for (const char letter : inputs) {
    if (letter != ',' && std::ranges::count(inputs, letter) == 1) result += letter;
  }
  return result;
}

}  // namespace

Tensor einsum(const std::string& equation, std::vector<Tensor> operands) {
  std::string compact = equation;
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  std::istringstream inputs(compact.substr(0, arrow));
  std::vector<Term> terms;
  size_t most_hidden = 0;
  for (Tensor& operand : operands) {
    std::string letters;
    std::getline(inputs, letters, ',');
    const auto rank = static_cast<size_t>(operand.shape().rank());
    const size_t hidden = letters.find("...") == std::string::npos ? 0 : rank + 3 - letters.size();
    most_hidden = std::max(most_hidden, hidden);
    letters = spelled_out(letters, hidden);
    const auto repeats = [&](char letter) { return std::ranges::count(letters, letter) > 1; };
    if (letters.size() != rank || std::ranges::any_of(letters, repeats))
      fail("{} needs a letter of its own for each dimension of {}", shown(equation), operand.shape().str());
    terms.push_back({letters, std::move(operand)});
  }
  const std::string wanted = spelled_out(
      arrow == std::string::npos ? implied_result(compact) : compact.substr(arrow + 2), most_hidden);

  Term result = terms.at(0);
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = wanted;
    for (size_t later = next + 1; later < terms.size(); ++later) needed += terms[later].letters;
    result = product(result, terms[next], needed);
  }
  result.sum_all_but(wanted);
  return result.in_order(wanted);
}

}  // namespace ringlet::exported::aten
