#include <ringlet/cuda/sim/symbols.hpp>

#include <cxxabi.h>
#include <elf.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <vector>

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

struct SymbolTable {
  std::vector<char> names;
  std::vector<Symbol> symbols;  // by address

  SymbolTable() {
    std::ifstream file("/proc/self/exe", std::ios::binary);
    const Elf64_Ehdr header = read_array<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr)).front();
    const auto sections = read_array<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    if (table == sections.end()) return;

    names = read_array<char>(file, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
    const uintptr_t loaded_at = getauxval(AT_ENTRY) - header.e_entry;
    for (const Elf64_Sym& entry : read_array<Elf64_Sym>(file, table->sh_offset, table->sh_size)) {
      if (entry.st_size == 0 || ELF64_ST_TYPE(entry.st_info) == STT_TLS) continue;
      const uintptr_t start = loaded_at + entry.st_value;
      symbols.push_back({start, start + entry.st_size, &names[entry.st_name]});
    }
    std::ranges::sort(symbols, {}, &Symbol::start);
  }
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
    if (letter == '(' || letter == '<') ++depth;
    if (depth == 0) word = letter == ':' || letter == ' ' ? "" : word + letter;
    if (letter == ')' || letter == '>') --depth;
  }
  return word;
}

const Symbol* symbol_at(uintptr_t address) {
  const std::vector<Symbol>& symbols = the<SymbolTable>().symbols;
  const auto after = std::ranges::upper_bound(symbols, address, {}, &Symbol::start);
  return after != symbols.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

bool has_symbols() { return !the<SymbolTable>().symbols.empty(); }

}  // namespace ringlet::sim
