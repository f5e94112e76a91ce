// A .npy file is a signature, a version, the length of a Python dictionary in text, that text, and the
// elements.
#include <ringlet/io/npy.hpp>

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include <ringlet/core/memory_limit.hpp>
#include <ringlet/io/common.hpp>
#include <ringlet/io/pickle.hpp>
#include <ringlet/io/zip_archive.hpp>

namespace ringlet {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t kMostDimensions = 32;
constexpr uint64_t kLongestHeader = 1 << 20;

// Of an element that can be read: objects are pickles, and records have fields.
bool is_plain(const NumpyArray& array) {
  return array.holds_numbers() || array.kind == 'S' || array.kind == 'U';
}

// `code` is as in "<f4", "u1" or "|S12".
void set_type(NumpyArray& array, const std::string_view code) {
  const size_t start = code.find_first_not_of("<>|=");
  if (start > 1) fail<InputError>("{} is damaged: it has no element type", array.origin);
  array.big_endian = code[0] == '>';
  array.kind = code[start];
  uint32_t size = 0;
  std::from_chars(code.data() + start + 1, code.data() + code.size(), size);
  array.element_size = size_t{size} * (array.kind == 'U' ? 4 : 1);
  const bool usual = std::has_single_bit(size) && size <= 8 && (array.kind != 'f' || size > 1);
  if (array.holds_numbers() && !usual) array.kind = 'V';
}

void check_length(const NumpyArray& array, uint64_t stored) {
  const std::optional<int64_t> bytes = byte_count(std::max<size_t>(array.element_size, 1), array.shape);
  if (!bytes || array.shape.size() > kMostDimensions) {
    fail<InputError>("{} is damaged: its shape is impossible", array.origin);
  }
  if (!is_plain(array) || array.bytes() == stored) return;
  fail<InputError>("{} is {}: its shape needs {} bytes, but it has {}", array.origin,
                   stored < array.bytes() ? "cut short" : "damaged", array.bytes(), stored);
}

// What follows `key` and its colon in the header.
std::string_view field(const NumpyArray& array, std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  const size_t start = at == std::string::npos ? at : header.find_first_not_of("'\": ", at + key.size());
  if (start == std::string::npos) fail<InputError>("{} is damaged: its header has no {}", array.origin, key);
  return header.substr(start);
}

void parse_header(NumpyArray& array, std::string_view header) {
  const std::string_view type = field(array, header, "descr");
  set_type(array, type.starts_with('[') ? "V" : type.substr(0, type.find_first_of("'\"")));

  const std::string_view order = field(array, header, "fortran_order");
  array.fortran_order = order.starts_with("True");
  // A record's field may be called "shape", and comes first.
  std::string_view sizes =
      field(array, header.substr(array.kind == 'V' ? order.data() - header.data() : 0), "shape");
  bool valid = (array.fortran_order || order.starts_with("False")) && sizes.starts_with('(');
  for (sizes.remove_prefix(1); valid;) {
    sizes.remove_prefix(std::min(sizes.find_first_not_of(", L"), sizes.size()));  // Python 2 writes 28L
    if (sizes.starts_with(')')) return;
    const auto [end, error] =
        std::from_chars(sizes.data(), sizes.data() + sizes.size(), array.shape.emplace_back());
    sizes.remove_prefix(end - sizes.data());
    valid = error == std::errc();
  }
  fail<InputError>("{} is damaged: its header has no valid order and shape", array.origin);
}

using ReadAt = std::function<void(uint64_t offset, std::span<std::byte> into)>;

NumpyArray open_array(const std::string& origin, uint64_t size, const ReadAt& read_at) {
  const auto head = [&](uint64_t most) {
    std::string bytes(std::min(most, size), '\0');
    read_at(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  };
  const std::string start = head(512);
  if (!is_npy(start)) fail<InputError>("{} is no NumPy array: it is {}", origin, describe_content(start));
  ByteCursor cursor(start, origin);
  cursor.take(6);
  const auto major = static_cast<uint8_t>(cursor.take(2)[0]);
  if (major < 1 || major > 3) cursor.damaged("its version of the format is unknown");
  const uint64_t length = major == 1 ? cursor.next<uint16_t>() : cursor.next<uint32_t>();
  const uint64_t header_start = start.size() - cursor.rest().size(), data_start = header_start + length;
  if (length > kLongestHeader || data_start > size) cursor.damaged("it ends inside its header");

  NumpyArray array{origin};
  parse_header(array, head(data_start).substr(header_start));
  check_length(array, size - data_start);
  array.fetch = [=](std::span<std::byte> into) { read_at(data_start, into); };
  return array;
}

// In Fortran's order the first index changes fastest.
void to_row_major(const NumpyArray& array, std::span<std::byte> elements) {
  require_memory(static_cast<double>(elements.size()), array.origin + ", in Fortran's order,");
  const std::vector<std::byte> stored(elements.begin(), elements.end());
  std::vector<int64_t> strides = {static_cast<int64_t>(array.element_size)};
  for (const int64_t size : array.shape) strides.push_back(strides.back() * size);
  gather(stored.data(), array.element_size, array.shape, strides, elements.data());
}

template <class Number>
double load(const std::byte* element) {
  Number number;
  std::memcpy(&number, element, sizeof number);
  return static_cast<double>(number);
}

std::vector<std::byte> elements_of(const NumpyArray& array, size_t more_for_each) {
  require_memory(static_cast<double>(array.count()) * static_cast<double>(array.element_size + more_for_each),
                 array.origin);
  std::vector<std::byte> elements(is_plain(array) ? array.bytes() : 0);
  array.read(elements);
  return elements;
}

std::string from_utf32(std::string_view codes, const std::string& origin) {
  std::string text;
  for (ByteCursor cursor(codes, origin); !cursor.rest().empty();) {
    const auto code = cursor.next<int32_t>();
    if (!utf8proc_codepoint_valid(code)) cursor.damaged("its text is not Unicode");
    uint8_t bytes[4];
    text.append(bytes, bytes + utf8proc_encode_char(code, bytes));
  }
  return text;
}

}  // namespace

uint64_t NumpyArray::count() const { return byte_count(1, shape).value_or(0); }

void NumpyArray::read(std::span<std::byte> into) const {
  if (kind == 'O') {
    fail<InputError>("{} holds Python objects, which are never loaded; save arrays of numbers", origin);
  }
  if (!is_plain(*this)) fail<InputError>("{} holds neither plain numbers nor text", origin);
  if (into.size() != bytes()) fail("{} has {} bytes, not {}", origin, bytes(), into.size());
  fetch(into);
  if (into.empty()) return;
  const size_t word = kind == 'U' ? 4 : kind == 'S' ? 1 : element_size;
  for (size_t at = 0; big_endian && word > 1 && at < into.size(); at += word) {
    std::ranges::reverse(into.subspan(at, word));
  }
  if (fortran_order && shape.size() > 1) to_row_major(*this, into);
}

double NumpyArray::number_at(const std::byte* elements, uint64_t index) const {
  const std::byte* element = elements + index * element_size;
  switch (element_size) {
    case 1:
      return kind == 'i' ? load<int8_t>(element) : load<uint8_t>(element);
    case 2:
      if (kind == 'f') return from_half(static_cast<uint16_t>(load<uint16_t>(element)));
      return kind == 'i' ? load<int16_t>(element) : load<uint16_t>(element);
    case 4:
      if (kind == 'f') return load<float>(element);
      return kind == 'i' ? load<int32_t>(element) : load<uint32_t>(element);
    default:
      if (kind == 'f') return load<double>(element);
      return kind == 'i' ? load<int64_t>(element) : load<uint64_t>(element);
  }
}

std::vector<double> NumpyArray::numbers() const {
  const std::vector<std::byte> elements = elements_of(*this, sizeof(double));
  if (!holds_numbers()) fail<InputError>("{} holds text, not numbers", origin);
  std::vector<double> values(count());
  for (size_t index = 0; index < values.size(); ++index) values[index] = number_at(elements.data(), index);
  return values;
}

std::vector<std::string> NumpyArray::texts() const {
  const std::vector<std::byte> elements = elements_of(*this, sizeof(std::string) + element_size);
  if (holds_numbers()) fail<InputError>("{} holds numbers, not text", origin);
  std::vector<std::string> values(count());
  for (size_t index = 0; index < values.size(); ++index) {
    const std::string_view element = as_text(elements).substr(index * element_size, element_size);
    values[index] = kind == 'U' ? from_utf32(element, origin) : std::string(element);
    values[index].erase(values[index].find_last_not_of('\0') + 1);
  }
  return values;
}

NumpyArray read_npy(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  return open_array(path, file->size(),
                    [file](uint64_t at, std::span<std::byte> into) { file->read(at, into); });
}

std::map<std::string, NumpyArray> read_npz(const std::string& path) {
  const ZipArchive archive(path);
  std::map<std::string, NumpyArray> arrays;
  for (const auto& [member, size] : archive.members()) {
    if (!member.ends_with(".npy") || member.starts_with("__MACOSX/")) continue;
    const std::string name = member.substr(0, member.size() - 4);
    const auto read_at = [archive, member = member](uint64_t at, std::span<std::byte> into) {
      archive.read(member, at, into);
    };
    arrays[name] = open_array(fmt::format("{}: {}", path, shown(name)), size, read_at);
  }
  return arrays;
}

NumpyArray pickled_array(const PickleValue& value, const std::string& origin) {
  const auto item = [&](const PickleValue* sequence, size_t index, Kind kind) -> const PickleValue& {
    const PickleValue* found = sequence != nullptr ? sequence->at(index, kind) : nullptr;
    if (found == nullptr) fail<InputError>("{} is no NumPy array of numbers or text", origin);
    return *found;
  };
  // An array's state is (version, shape, type, Fortran's order, bytes). Under protocol 5 it is made from
  // (bytes, type, shape, order), and a scalar from (type, bytes).
  const std::string_view maker = value.kind == Kind::call ? value.callee->text : "";
  const bool is_scalar = maker == "scalar", has_state = !is_scalar && maker != "_frombuffer";
  const PickleValue* parts = has_state ? value.attributes : value.arguments;
  const PickleValue& type = item(parts, has_state ? 2 : is_scalar ? 0 : 1, Kind::call);
  const std::string_view elements = item(parts, has_state ? 4 : is_scalar ? 1 : 0, Kind::text).text;

  NumpyArray array{origin};
  set_type(array, item(type.arguments, 0, Kind::text).text);
  array.big_endian = item(type.attributes, 1, Kind::text).text == ">";
  if (!is_scalar) {
    array.fortran_order =
        has_state ? item(parts, 3, Kind::integer).integer != 0 : item(parts, 3, Kind::text).text == "F";
    const PickleValue& shape = item(parts, has_state ? 1 : 2, Kind::sequence);
    for (size_t axis = 0; axis < shape.items.size(); ++axis) {
      array.shape.push_back(item(&shape, axis, Kind::integer).integer);
    }
  }
  check_length(array, elements.size());
  array.fetch = [elements](std::span<std::byte> into) {
    elements.copy(reinterpret_cast<char*>(into.data()), into.size());
  };
  return array;
}

std::vector<int64_t> pickled_integers(const PickleValue& value, const std::string& origin) {
  std::vector<int64_t> integers;
  const auto add_array = [&](const PickleValue& pickled, bool one) {
    const NumpyArray array = pickled_array(pickled, origin);
    if (one && array.count() != 1) fail<InputError>("{} is a list of arrays, not of numbers", origin);
    for (const double number : array.numbers()) {
      if (!(std::abs(number) < 0x1p53) || number != std::floor(number)) {
        fail<InputError>("{} holds {}, which is no whole number", origin, number);
      }
      integers.push_back(static_cast<int64_t>(number));
    }
  };
  if (value.kind != Kind::sequence) add_array(value, false);
  for (const PickleValue* element : value.items) {
    if (element->kind == Kind::integer) {
      integers.push_back(element->integer);
    } else {
      add_array(*element, true);
    }
  }
  return integers;
}

}  // namespace ringlet
