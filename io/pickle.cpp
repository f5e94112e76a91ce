// A pickle is a program for a stack machine. The opcodes are those of protocols 2 to 5, named as in Python.
#include <ringlet/io/pickle.hpp>

#include <algorithm>
#include <charconv>
#include <unordered_map>

namespace ringlet {
namespace {

using Kind = PickleValue::Kind;

// A tensor takes about 15 values. The limit keeps a small file from asking for much memory.
constexpr size_t kMostValues = 4'000'000;

// clang-format off
enum Opcode : uint8_t {
  kMark = '(', kEmptyTuple = ')', kStop = '.', kPop = '0', kPopMark = '1', kBinBytes = 'B',
  kShortBinBytes = 'C', kBinFloat = 'G', kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M',
  kNone = 'N', kBinPersId = 'Q', kReduce = 'R', kBinString = 'T', kShortBinString = 'U', kBinUnicode = 'X',
  kEmptyList = ']', kAppend = 'a', kBuild = 'b', kGlobal = 'c', kAppends = 'e', kBinGet = 'h',
  kLongBinGet = 'j', kBinPut = 'q', kLongBinPut = 'r', kSetItem = 's', kTuple = 't', kSetItems = 'u',
  kEmptyDict = '}', kProto = 0x80, kNewObj = 0x81, kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87,
  kNewTrue = 0x88, kNewFalse = 0x89, kLong1 = 0x8a, kLong4 = 0x8b, kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d, kBinBytes8 = 0x8e, kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kNewObjEx = 0x92, kStackGlobal = 0x93, kMemoize = 0x94, kFrame = 0x95, kByteArray8 = 0x96,
};
// clang-format on

class Machine {
 public:
  Machine(ByteCursor& input, std::deque<PickleValue>& values, std::deque<std::string>& decoded)
      : input_(input), values_(values), decoded_(decoded), decodable_(input.rest().size()) {}

  PickleValue* run() {
    for (;;) {
      const auto opcode = input_.next<uint8_t>();
      if (opcode == kStop) return pop();
      if (!push_constant(opcode) && !build(opcode) && !keep_books(opcode)) {
        input_.damaged(fmt::format("its pickle has the unknown opcode {:#04x}", opcode));
      }
      if (std::max({values_.size(), stack_.size(), marks_.size(), memo_.size()}) > kMostValues) {
        fail<InputError>("{} holds over {} Python values", input_.path(), kMostValues);
      }
    }
  }

 private:
  using Values = std::vector<PickleValue*>;

  // Each of the next three returns whether the opcode was of its kind.
  bool push_constant(uint8_t opcode) {
    switch (opcode) {
      case kNone:
        return push({});
      case kBinFloat:
        input_.take(8);
        return push({});
      case kNewTrue:
      case kNewFalse:
        return push_integer(opcode == kNewTrue ? 1 : 0);
      case kInt: {  // Python 2 writes an int of over 32 bits as text
        const std::string_view digits = line();
        int64_t integer = 0;
        std::from_chars(digits.data(), digits.data() + digits.size(), integer);
        return push_integer(integer);
      }
      case kBinInt:
        return push_integer(input_.next<int32_t>());
      case kBinInt1:
        return push_integer(input_.next<uint8_t>());
      case kBinInt2:
        return push_integer(input_.next<uint16_t>());
      case kLong1:
        return push_long(input_.next<uint8_t>());
      case kLong4:
        return push_long(input_.next<uint32_t>());
      case kShortBinUnicode:
      case kShortBinBytes:
      case kShortBinString:
        return push_text(input_.next<uint8_t>());
      case kBinUnicode:
      case kBinBytes:
      case kBinString:
        return push_text(input_.next<uint32_t>());
      case kBinUnicode8:
      case kBinBytes8:
      case kByteArray8:
        return push_text(input_.next<uint64_t>());
      case kEmptyTuple:
      case kEmptyList:
      case kEmptySet:
        return push({Kind::sequence});
      case kEmptyDict:
        return push({.kind = Kind::dictionary, .has_keys = true});
      default:
        return false;
    }
  }

  bool build(uint8_t opcode) {
    switch (opcode) {
      case kTuple:
      case kFrozenSet:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return push({.kind = Kind::sequence, .items = pop_last(opcode - kTuple1 + 1)});
      case kAppend:
        return extend(pop_last(1), false);
      case kAppends:
      case kAddItems:
        return extend(pop_to_mark(), false);
      case kSetItem:
        return extend(pop_last(2), true);
      case kSetItems:
        return extend(pop_to_mark(), true);
      case kGlobal: {
        const std::string_view module = line();
        return push({.kind = Kind::name, .text = line(), .module = module});
      }
      case kStackGlobal: {
        const Values parts = pop_last(2);
        return push({.kind = Kind::name, .text = parts[1]->text, .module = parts[0]->text});
      }
      case kReduce:
      case kNewObj:
      case kNewObjEx: {
        const Values parts = pop_last(opcode == kNewObjEx ? 3 : 2);
        if (parts[0]->module == "_codecs" && parts[0]->text == "encode") return push_latin1(*parts[1]);
        if (parts[0]->text == "bytes" && parts[1]->items.empty()) return push_text(0);
        return push({.kind = Kind::call, .callee = parts[0], .arguments = parts[1]});
      }
      case kBinPersId:
        return push({.kind = Kind::reference, .arguments = pop()});
      case kBuild: {
        const PickleValue* attributes = pop();
        top()->attributes = attributes;
        return true;
      }
      default:
        return false;
    }
  }

  bool keep_books(uint8_t opcode) {
    switch (opcode) {
      case kProto:
        input_.take(1);
        break;
      case kFrame:
        input_.take(8);
        break;
      case kMark:
        marks_.push_back(stack_.size());
        break;
      case kPop:
        pop();
        break;
      case kPopMark:
        pop_to_mark();
        break;
      case kBinPut:
        remember(input_.next<uint8_t>());
        break;
      case kLongBinPut:
        remember(input_.next<uint32_t>());
        break;
      case kMemoize:
        remember(memo_.size());
        break;
      case kBinGet:
        recall(input_.next<uint8_t>());
        break;
      case kLongBinGet:
        recall(input_.next<uint32_t>());
        break;
      default:
        return false;
    }
    return true;
  }

  bool push(PickleValue value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }
  bool push_integer(int64_t integer) { return push({Kind::integer, integer}); }
  bool push_text(uint64_t length) { return push({.kind = Kind::text, .text = input_.take(length)}); }

  // In two's complement, of any length.
  bool push_long(uint64_t length) {
    const std::string_view bytes = input_.take(length);
    if (length > sizeof(int64_t)) return push({});
    int64_t integer = length > 0 && static_cast<int8_t>(bytes.back()) < 0 ? -1 : 0;
    bytes.copy(reinterpret_cast<char*>(&integer), length);
    return push_integer(integer);
  }

  // Protocol 2 has no bytes. Python 3 writes them as text, in UTF-8, that is to be encoded as Latin-1.
  bool push_latin1(const PickleValue& arguments) {
    const PickleValue* spelt = arguments.at(0, Kind::text);
    require(spelt != nullptr && spelt->text.size() <= decodable_);
    const std::string_view text = spelt->text;
    // A text can be recalled, so a short pickle could otherwise ask for any number of copies.
    decodable_ -= text.size();
    std::string& bytes = decoded_.emplace_back(text.size(), '\0');
    size_t length = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      auto byte = static_cast<uint8_t>(text[at]);
      if (byte >= 0x80) {
        if ((byte & 0xfe) != 0xc2 || ++at == text.size())
          input_.damaged("its pickle has bytes beyond Latin-1");
        byte = byte << 6 | (text[at] & 0x3f);
      }
      bytes[length++] = static_cast<char>(byte);
    }
    return push({.kind = Kind::text, .text = {bytes.data(), length}});
  }

  bool extend(const Values& items, bool keyed) {
    PickleValue& container = *top();
    if ((keyed && items.size() % 2 != 0) || (container.has_keys != keyed && !container.items.empty())) {
      input_.damaged("its pickle mixes up a list and a dictionary");
    }
    container.has_keys = keyed;
    container.items.insert(container.items.end(), items.begin(), items.end());
    return true;
  }

  std::string_view line() {
    const std::string_view text = input_.take(input_.rest().find('\n'));
    input_.take(1);
    return text;
  }

  void require(bool enough) const {
    if (!enough) input_.damaged("its pickle uses a value that it never made");
  }
  PickleValue* top() const {
    require(!stack_.empty());
    return stack_.back();
  }
  PickleValue* pop() { return pop_last(1)[0]; }
  Values pop_last(size_t count) {
    require(count <= stack_.size());
    Values popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }
  Values pop_to_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop_last(count);
  }
  void remember(uint64_t key) { memo_[key] = top(); }
  void recall(uint64_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  ByteCursor& input_;
  std::deque<PickleValue>& values_;
  std::deque<std::string>& decoded_;
  size_t decodable_;
  Values stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickleValue*> memo_;
};

}  // namespace

const PickleValue* PickleValue::at(size_t index, Kind wanted) const {
  return index < items.size() && items[index]->kind == wanted ? items[index] : nullptr;
}

const PickleValue* PickleValue::find(std::string_view key) const {
  for (size_t index = 0; has_keys && index < items.size(); index += 2) {
    if (items[index]->kind == Kind::text && items[index]->text == key) return items[index + 1];
  }
  return nullptr;
}

Pickle::Pickle(ByteCursor& input) : root_(Machine(input, values_, decoded_).run()) {}

}  // namespace ringlet
