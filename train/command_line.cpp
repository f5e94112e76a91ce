#include <ringlet/train/command_line.hpp>

#include <algorithm>
#include <set>
#include <span>
#include <sstream>

#include <CLI/CLI.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/core/version.hpp>

namespace ringlet {
namespace {

// Every mixture of - and _ in each name, after the main name itself.
std::vector<std::string> spellings_of(const FlagSyntax& flag) {
  std::vector<std::string> all;
  for (const std::string& name : flag.names) {
    const size_t first = all.size();
    all.push_back(name);
    for (size_t dash = name.find('-', 2); dash != std::string::npos; dash = name.find('-', dash + 1)) {
      for (size_t index = first, end = all.size(); index < end; ++index) {
        all.push_back(std::string(all[index]).replace(dash, 1, "_"));
      }
    }
  }
  return all;
}

CLI::Option* add_option(CLI::App& app, const FlagSyntax& flag, const std::string& names) {
  std::string help = flag.help;
  for (size_t index = 1; index < flag.names.size(); ++index) help += " (also " + flag.names[index] + ")";
  CLI::Option* option = app.add_option(names, CLI::callback_t(), help)->take_all();
  if (flag.value_name.empty()) return option->expected(0);
  return option->type_name(flag.value_name)->default_str(flag.shown_default);
}

// One entry a line, without comments. CLI11 would end a string at a #, keep an escape as it is, and miss an
// array that starts on the line after its bracket.
std::string plain_lines(const std::string& path) {
  std::string text = read_file(path), kept;
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::istringstream lines(text);
  int number = 0, depth = 0;
  for (std::string line; ++number, std::getline(lines, line); kept += depth > 0 ? ' ' : '\n') {
    char quote = 0;
    for (const char letter : line) {
      if (letter == '#' && quote == 0) break;
      if (letter == '\\' && quote == '"') {
        fail<InputError>("{}, line {}: escapes are not read; write the text in single quotes", path, number);
      }
      if (letter == quote) {
        quote = 0;
      } else if (quote == 0 && (letter == '"' || letter == '\'')) {
        quote = letter;
      }
      if (quote == 0) depth += int{letter == '['} - int{letter == ']'};
      kept += letter;
    }
    if (quote != 0) fail<InputError>("{}, line {}: a quote is not closed", path, number);
  }
  if (depth != 0) fail<InputError>("{}: its brackets do not match", path);
  return kept;
}

}  // namespace

std::string with_dashes(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::optional<std::map<std::string, std::vector<std::string>>> read_command_line(
    const std::string& description, const std::vector<FlagSyntax>& flags, int argc, const char* const* argv) {
  const std::string program = argc > 0 ? argv[0] : "";
  CLI::App app(description, program.substr(program.rfind('/') + 1));
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", fmt::format("ringlet {}", version()), "Print the version");
  app.get_formatter()->column_width(34);

  // CLI11 compares each new option with all before it, which for a hundred flags would double the time that
  // a program takes to start. So it hears only of those that are named, unless it must list them.
  std::set<std::string> named;
  for (const std::string_view word : std::span(argv, argc)) named.emplace(word.substr(0, word.find('=')));
  const bool lists_all = named.contains("--help") || named.contains("-h");
  const auto is_named = [&](const std::string& name) {
    return named.contains(name) || !name.starts_with("--");
  };

  std::map<const CLI::Option*, const FlagSyntax*> flag_of;
  std::set<std::string> known;
  for (const FlagSyntax& flag : flags) {
    const std::vector<std::string> spellings = spellings_of(flag);
    known.insert(spellings.begin(), spellings.end());
    if (!lists_all && std::ranges::none_of(spellings, is_named)) continue;
    flag_of[add_option(app, flag, spellings[0])->group(flag.heading)] = &flag;
    // An option without a group is left out of the help.
    const std::string others = CLI::detail::join(std::vector(spellings.begin() + 1, spellings.end()));
    if (!others.empty()) flag_of[add_option(app, flag, others)->group("")] = &flag;
  }

  std::string complaint;
  try {
    if (argc > 0) app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    std::istringstream words(error.what());
    for (std::string word; words >> word;)
      complaint += (complaint.empty() ? "" : " ") + without_password(word);
  }

  std::map<std::string, std::vector<std::string>> given;
  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* option : app.parse_order()) {
    if (!flag_of.contains(option)) continue;
    const std::string& name = flag_of.at(option)->names[0];
    const std::string& word = option->results().at(taken[option]++);
    // An unset shell variable leaves a flag to swallow the next.
    if (known.contains(word.substr(0, word.find('=')))) fail<InputError>("{} needs a value", name);
    given[name].push_back(word);
  }
  if (!complaint.empty()) fail<InputError>("{}; --help lists the flags", complaint);
  return given;
}

std::vector<std::pair<std::string, std::vector<std::string>>> read_config(const std::string& path) {
  std::istringstream text(plain_lines(path));
  std::vector<std::pair<std::string, std::vector<std::string>>> entries;
  for (const CLI::ConfigItem& item : CLI::ConfigTOML().comment('\0')->from_config(text)) {
    if (!item.parents.empty()) {
      fail<InputError>("{} has a table named {}; flags stand at its top level", path, shown(item.parents[0]));
    }
    entries.emplace_back("--" + with_dashes(item.name), item.inputs);
  }
  return entries;
}

}  // namespace ringlet
