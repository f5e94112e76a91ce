// Writes a language model's logits for the prompts in a file: as training computes them, and as generation
// does.
#include <apps/language/language_task.hpp>
#include <ringlet/core/autograd.hpp>
#include <ringlet/train/launch.hpp>

namespace rl = ringlet;

int main(int argc, char** argv) {
  rl::Flags flags;
  std::string init, data, out;
  flags.text("--init", init, "A Hugging Face folder");
  flags.text("--data", data, "Prompts");
  flags.text("--out", out, "The safetensors file to write");

  return rl::launch(flags, argc, argv, [&](rl::World& /*world*/) {
    const rl::NoGrad no_grad;
    const rl::ModelFolder folder(init);
    const auto made = folder.architecture().make(std::nullopt);
    rl::LanguageModel& model = *made;
    folder.load_into(model);
    model.eval();

    const rl::Tokenizer tokenizer = folder.tokenizer();
    std::vector<std::string> report;
    const rl::DocumentRules rules{.vocabulary_size = folder.sizes().vocabulary_size};
    const rl::Documents documents = rl::read_documents({data}, tokenizer, rules, report);
    const std::vector<rl::TokenRow> rows = rl::rows_of(documents, rules);
    rl::PackedRows packed;
    for (const rl::TokenRow& row : rows) packed.append(row);

    // The first row's inputs: two at once, then one at a time.
    const rl::Ids first = rows[0].ids;
    rl::KeyValueCache memory(std::ssize(first));
    rl::Tensor last = model.next_logits({first[0], first[1]}, memory);
    while (memory.length < rows[0].targets()) last = model.next_logits({first[memory.length]}, memory);

    rl::write_safetensors(
        out, {{"packed", rl::linear(model.states(rl::tokens_of(packed)), model.head())}, {"last", last}});
  });
}
