// Which samples are kept from training, so that they can be scored.
//
// A sample's side follows from its pixels alone. So copies stay together, and the samples of a set that grows
// stay where they were.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ringlet/data/dataset.hpp>

namespace ringlet {

// A hash of an image's size and pixels, whatever file it came from. Weights store these: it may never change.
using ContentKey = uint64_t;
inline constexpr int kContentKeyBits = 48;
inline constexpr ContentKey kUnreadable = 0;

// One for each sample. Pictures that are streamed are decoded for it.
std::vector<ContentKey> content_keys(const Dataset& data, int threads = 1);

// In [0, 1), and evenly spread. A fraction holds out the samples whose place is below it.
double place_of(ContentKey key);

// Whether each sample is held out. Two exceptions serve tiny sets: every class keeps a sample for training,
// and if no place is below a positive fraction, the lowest is taken.
std::vector<bool> held_by_content(const Dataset& data, std::span<const ContentKey> keys, double fraction);

// The rule of checkpoint format 1: that share of each class, by the samples' positions.
std::vector<bool> held_by_position(const Dataset& data, double fraction);

// Moves the marked samples into a set of their own.
Dataset take(Dataset& data, const std::vector<bool>& marked);

}  // namespace ringlet
