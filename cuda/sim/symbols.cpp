#include <ringlet/cuda/sim/symbols.hpp>

#include <cxxabi.h>
#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <ranges>
#include <span>
#include <vector>

#include <ringlet/cuda/sim/builtins.hpp>
#include <ringlet/cuda/sim/state.hpp>

namespace ringlet::sim {
namespace {

template <class T>
std::vector<T> read_array(std::ifstream& file, uint64_t offset, uint64_t bytes) {
  std::vector<T> items(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(items.size() * sizeof(T)));
  return items;
}

// The executable, and the library that holds the simulator if that is another file.
class Program {
 public:
  struct Range {
    uintptr_t start, end;
    ProgramPart part;
  };

  Program() {
    const auto visit = [](dl_phdr_info* module, size_t /*size*/, void* program) {
      static_cast<Program*>(program)->add(*module);
      return 0;
    };
    dl_iterate_phdr(visit, this);
    std::ranges::sort(symbols, {}, &Symbol::start);
  }

  std::vector<Range> ranges;
  std::vector<Symbol> symbols;  // by address

 private:
  void add(const dl_phdr_info& module) {
    const std::span segments(module.dlpi_phdr, module.dlpi_phnum);
    const uintptr_t own_code = reinterpret_cast<uintptr_t>(&symbol_at) - module.dlpi_addr;
    const bool is_executable = ranges.empty();  // it comes first
    const auto has_own_code = [&](const Elf64_Phdr& at) { return own_code - at.p_vaddr < at.p_memsz; };
    if (!is_executable && std::ranges::none_of(segments, has_own_code)) return;

    const bool named = read_symbols(is_executable ? "/proc/self/exe" : module.dlpi_name, module.dlpi_addr);
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type != PT_LOAD) continue;
      const uintptr_t start = module.dlpi_addr + segment.p_vaddr, zeros = start + segment.p_filesz;
      ranges.push_back({start, zeros, ProgramPart::other});
      ranges.push_back(
          {zeros, start + segment.p_memsz, named ? ProgramPart::zeroed : ProgramPart::zeroed_and_stripped});
    }
  }

  bool read_symbols(const char* path, uintptr_t loaded_at) {
    std::ifstream file(path, std::ios::binary);
    const Elf64_Ehdr header = read_array<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr)).front();
    const auto sections = read_array<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    if (table == sections.end()) return false;

    const Elf64_Shdr& strings = sections[table->sh_link];
    const char* names =
        names_.emplace_back(read_array<char>(file, strings.sh_offset, strings.sh_size)).data();
    int source_file = 0;  // each one's private symbols follow its name
    for (const Elf64_Sym& entry : read_array<Elf64_Sym>(file, table->sh_offset, table->sh_size)) {
      if (ELF64_ST_TYPE(entry.st_info) == STT_FILE) ++source_file;
      if (entry.st_size == 0 || ELF64_ST_TYPE(entry.st_info) == STT_TLS) continue;
      const uintptr_t start = loaded_at + entry.st_value;
      const bool is_private = ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
      symbols.push_back({start, start + entry.st_size, names + entry.st_name, is_private ? source_file : 0});
    }
    return true;
  }

  std::vector<std::vector<char>> names_;
};

}  // namespace

std::string Symbol::name() const {
  char* demangled = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
  const std::string full = demangled != nullptr ? demangled : mangled;
  std::free(demangled);

  // The last word that stands outside all brackets.
  std::string word;
  int depth = 0;
  for (const char letter : full) {
    if (letter == '(' || letter == '<' || letter == '[') ++depth;
    if (depth == 0) word += letter;
    if (depth == 0 && (letter == ':' || letter == ' ')) word.clear();
    if (letter == ')' || letter == '>' || letter == ']') --depth;
  }
  return word;
}

// A function's variable is mangled as _ZZ, the function, E and its own name.
bool Symbol::is_shared_in(const Symbol& function) const {
  if (start % kSharedAlignment != 0 || file != function.file || program_part_at(start) != ProgramPart::zeroed)
    return false;
  const std::string name = function.mangled;
  const std::string scope = name.starts_with("_Z") ? name.substr(2) : std::to_string(name.size()) + name;
  return std::string_view(mangled).starts_with("_ZZ" + scope + "E");
}

size_t static_shared_bytes(uintptr_t kernel) {
  const Symbol* function = symbol_at(kernel);
  if (function == nullptr) return 0;
  size_t bytes = 0;
  for (const Symbol& symbol : the<Program>().symbols) {
    if (symbol.is_shared_in(*function)) bytes += symbol.end - symbol.start;
  }
  return bytes;
}

const Symbol* symbol_at(uintptr_t address) {
  const std::vector<Symbol>& symbols = the<Program>().symbols;
  const auto after = std::ranges::upper_bound(symbols, address, {}, &Symbol::start);
  return after != symbols.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

ProgramPart program_part_at(uintptr_t address) {
  for (const auto& [start, end, part] : the<Program>().ranges | std::views::reverse) {
    if (address >= start && address < end) return part;
  }
  return ProgramPart::none;
}

}  // namespace ringlet::sim
