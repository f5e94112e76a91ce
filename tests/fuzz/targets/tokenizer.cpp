#include <algorithm>

#include <ringlet/data/text/tokenizer.hpp>
#include <tests/fuzz/target.hpp>

namespace ringlet {
namespace {

// An input is these files, then a text to encode, each up to a form feed. An empty file is left out.
constexpr const char* kFiles[] = {
    "tokenizer.json",          "vocab.json",       "merges.txt", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json"};

void read_tokenizer(const std::string& bytes) {
  std::string_view rest = bytes;
  std::vector<NamedBytes> files;
  for (const char* name : kFiles) {
    const std::string_view content = rest.substr(0, rest.find('\f'));
    rest.remove_prefix(std::min(content.size() + 1, rest.size()));
    if (!content.empty()) files.push_back({name, std::string(content)});
  }
  std::optional<Tokenizer> tokenizer;
  with_files(files, [&](const std::string& folder) { tokenizer.emplace(load_tokenizer(folder)); });
  std::vector<int32_t> ids = tokenizer->encode(rest);
  ids.push_back(tokenizer->end_of_text());
  expect(std::ranges::min(ids) >= 0, "an id is negative");
  tokenizer->decode(ids);
}

FuzzTarget::Seeds seeds() {
  const std::string ids = R"({"a":0,"t":1,"Ġ":2,"Ġa":3,"Ġat":4,"Ã":5,"©":6,"<|endoftext|>":7})";
  const std::string text = "a at é <|endoftext|> <pad> ta";
  return {
      R"({"added_tokens":[{"id":8,"content":"<pad>","lstrip":true,"rstrip":true,"single_word":true}],)"
      R"("normalizer":null,"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true,"use_regex":true},)"
      R"("model":{"type":"BPE","merges":["Ġ a",["Ġa","t"]],"vocab":)" +
          ids + "}}\f\f\f" + R"({"tokenizer_class":"PreTrainedTokenizerFast","split_special_tokens":false})" +
          "\f\f\f" + text,
      "\f" + ids + "\f#version: 0.2\nĠ a\nĠa t\n\f" +
          R"({"add_prefix_space":false,"added_tokens_decoder":{"7":{"content":"<|endoftext|>","special":true}}})"
          "\f"
          R"({"eos_token":{"content":"<|endoftext|>"},"additional_special_tokens":["<pad>"]})"
          "\f"
          R"({"<pad>":8})"
          "\f" +
          text};
}

const FuzzTarget kTokenizer("tokenizer", seeds, read_tokenizer);

}  // namespace
}  // namespace ringlet
