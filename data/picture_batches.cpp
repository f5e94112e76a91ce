// Images stay bytes until one kernel gathers a batch of them and turns it into floats. It reads the data set
// itself if that fits on the device, and on a GPU it resizes and augments too. Otherwise it reads what the
// Prefetcher has prepared.
#include <algorithm>
#include <optional>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/read_ahead.hpp>
#include <ringlet/core/tensor_state.hpp>
#include <ringlet/data/batch_source.hpp>
#include <ringlet/data/framer.hpp>
#include <ringlet/data/prefetcher.hpp>

namespace ringlet {
namespace {

constexpr size_t kBatchesAhead = 3;
// A data set may take one part in this many of the device's free memory.
constexpr size_t kDeviceShare = 4;

// Gives kernels a host array: the array itself on the CPU, and elsewhere a copy. That has room for `most`
// elements from the start, since a graph holds its address.
class DeviceCopy {
 public:
  template <class T>
  const T* of(const T* host, size_t count, size_t most = 0) {
    if (backend().device() == Device::cpu || count == 0) return host;
    if (!memory_.defined()) {
      memory_ = Tensor::empty({static_cast<int64_t>(std::max(count, most) * sizeof(T))}, DType::u8);
    }
    if (count * sizeof(T) > memory_.bytes())
      fail("Loader: a batch is larger than the room that it was given");
    backend().upload(memory_.raw_data(), host, count * sizeof(T));
    return static_cast<const T*>(memory_.raw_data());
  }

 private:
  Tensor memory_;
};

// A program may fill in a Dataset of its own.
void check(const Dataset& data, const Augmentation& augmentation) {
  if (!data.samples.empty() && data.images == nullptr) fail("Loader: the data set has samples but no images");
  const auto [channels, height, width] = data.preprocessing.size;
  if ((channels != 1 && channels != 3) || (!data.samples.empty() && std::min(height, width) < 1)) {
    fail("Loader: preprocessing.size is [{}, {}, {}], but needs 1 or 3 channels, a height and a width",
         channels, height, width);
  }
  if (augmentation.shift < 0) fail("Loader: the shift {} is negative", augmentation.shift);
}

class PictureBatches final : public BatchSource {
 public:
  PictureBatches(Dataset dataset, const ProcessGroup& group, const LoaderOptions& options)
      : BatchSource(dataset.size(), group, options), data(std::move(dataset)), mixing(options.mixing) {
    check(data, options.augmentation);
    const ImageSize& size = data.preprocessing.size;
    const int64_t rows =
        picks_per_sample() * std::min(options.batch_size, (data.size() + group.size() - 1) / group.size());
    inputs = Tensor::empty({rows, size.channels, size.height, size.width});
    targets = Tensor::empty({rows}, DType::i32);
    keys = Tensor::empty({rows}, DType::i32);
    partner_weight = Tensor::empty({});

    if (!data.samples.empty()) {
      const auto [least, most] = std::ranges::minmax(data.samples, {}, &Sample::label);
      labels = {least.label, most.label};
    }

    gathering = {.sample_size = size.bytes(), .channels = size.channels};
    for (int channel = 0; channel < size.channels; ++channel) {
      gathering.scale[channel] = 1 / (255 * data.preprocessing.deviation[channel]);
      gathering.shift[channel] = -data.preprocessing.mean[channel] / data.preprocessing.deviation[channel];
    }

    if (place_whole_set(options.augmentation)) return;
    prefetcher.emplace(options.workers, size.bytes(), [this, options](const Pick& pick, uint8_t* out) {
      Image scratch;
      transform(data.images->get(pick.index, scratch), data.preprocessing, options.augmentation, pick.key,
                out);
    });
  }

  void seek(int64_t epoch, int64_t position) override {
    if (prefetcher) prefetcher->clear();
    sampler.seek(epoch, position);
  }

  bool load() override {
    if (!(prefetcher ? take_prefetched() : draw())) return false;
    batch = {};
    for (Tensor* memory : {&inputs, &targets, &keys, &partner_weight}) take_back(*memory);

    const int64_t picks = std::ssize(host.picks), rows = picks / picks_per_sample();
    gathering.rows = picks;
    gathering.picks = device_picks.of(host.picks.data(), picks, targets.count());
    if (framer) {
      framings.clear();
      for (const Pick& each : host.picks) framings.push_back(framer->framing_for(each.key));
      gathering.frames.framings = device_framings.of(framings.data(), picks, targets.count());
    }
    gathering.inputs = inputs.data();
    gathering.targets = targets.data<int32_t>();
    gathering.keys = static_cast<uint32_t*>(keys.raw_data());
    is_gathered = false;
    targets.state().storage->bounds = labels;

    const Share share = host.place.share;
    scope.emplace(share, first_rows(keys, rows, share));
    batch = {host.place, first_rows(inputs, rows, share), first_rows(targets, rows, share)};
    if (mixing.any()) mix_batch();
    return true;
  }

  void gather() override {
    if (is_gathered) return;
    const Span span("gather_batch", Phase::data);
    if (!reads_set_on_host) return backend().gather_batch(gathering);
    ReadAhead& ahead = ReadAhead::of_this_thread();
    ahead.rows.clear();
    backend().gather_batch(gathering);
    ahead.row_bytes = gathering.sample_size;
    for (const Sample* sample : coming)
      ahead.rows.push_back(gathering.pixels + sample->image * ahead.row_bytes);
  }

 private:
  int64_t picks_per_sample() const { return mixing.any() ? 2 : 1; }

  // Starts to fetch what the next `draw` will look up.
  void note_coming() {
    constexpr int64_t kMostRows = 64;  // a step of more is too long to gain from it
    coming.clear();
    for (int64_t row = 0; row < std::min(std::ssize(host.picks), kMostRows); ++row) {
      const std::optional<int32_t> index = sampler.coming(row);
      if (!index) break;
      __builtin_prefetch(coming.emplace_back(&data.samples[*index]));
    }
  }

  // Lets the kernel gather from the data set itself, if it can.
  bool place_whole_set(const Augmentation& augmentation) {
    const auto* packed = dynamic_cast<const PackedImages*>(data.images.get());
    if (packed == nullptr || data.samples.empty() || packed->size.channels != gathering.channels)
      return false;
    const auto [first, last] = std::ranges::minmax(data.samples, {}, &Sample::image);
    const size_t bytes = (last.image - first.image + 1) * packed->size.bytes();
    const bool changes = augmentation.any() || !data.preprocessing.fits(packed->size);
    // A CPU changes pictures faster by rows, and ahead of time.
    if (backend().device() == Device::cpu ? changes : bytes > backend().available_bytes() / kDeviceShare)
      return false;
    if (changes) {
      const std::vector<int32_t>& filters =
          framer.emplace(packed->size, data.preprocessing, augmentation).filters();
      gathering.frames = framer->frames();
      if (!filters.empty()) gathering.frames.filters = device_filters.of(filters.data(), filters.size());
    }
    gathering.pixels = device_pixels.of(packed->at(first.image), bytes);
    for (Sample& sample : data.samples) sample.image -= first.image;
    reads_set_on_host = backend().device() == Device::cpu;
    return true;
  }

  // Puts the next batch's samples into `host`.
  bool draw() {
    const std::optional<Sampler::Draw> drawn = sampler.next();
    if (!drawn) return false;
    host.place = drawn->place;
    host.picks.clear();
    for (const int32_t index : drawn->samples) pick(index);
    note_coming();
    if (mixing.any()) pick_partners(*drawn);
    return true;
  }

  void pick(int32_t index) {
    host.picks.push_back({data.samples[index].image, data.samples[index].label, sampler.key_of(index)});
  }

  // A sample's partner is the one before it in the whole step, whichever rank holds that.
  void pick_partners(const Sampler::Draw& drawn) {
    host.mix = draw_mix(mixing, data.preprocessing.size, sampler.key_of(drawn.step_samples.front()));
    auto own = drawn.samples.begin();
    int32_t before = drawn.step_samples.back();
    for (const int32_t index : drawn.step_samples) {
      if (own != drawn.samples.end() && index == *own) {
        pick(before);
        ++own;
      }
      before = index;
    }
  }

  Tensor box_of(const Tensor& pictures) const {
    const Interval &rows = host.mix.rows, &columns = host.mix.columns;
    return slice(slice(pictures, 2, rows.start, rows.start + rows.length), 3, columns.start,
                 columns.start + columns.length);
  }

  // The partners are gathered behind the batch's own rows. What follows differs from step to step, so it
  // cannot wait for a graph.
  void mix_batch() {
    gather();
    is_gathered = true;
    const int64_t rows = batch.targets.count(), count = batch.inputs.count();
    const float weight = host.mix.partner_weight;
    batch.partner_targets = targets.view(rows, {rows});
    batch.partner_weight = partner_weight.view(0, {});
    backend().fill(partner_weight.data(), 1, weight);
    if (count == 0) return;
    if (host.mix.cuts)
      return box_of(slice(inputs, 0, 0, rows)).copy_from(box_of(slice(inputs, 0, rows, 2 * rows)));
    float* const own = inputs.data();
    const Strided own_row = Strided::row(own), partners = Strided::row(own + count);
    backend().map(Map::over_row(count, own, Formula::multiply, own_row, Strided::constant(1 - weight)));
    backend().map(
        Map::over_row(count, own, Formula::multiply_add, partners, Strided::constant(weight), own_row));
  }

  bool take_prefetched() {
    // The batch before this one lends its memory to the last in line.
    while (prefetcher->size() < kBatchesAhead && draw()) prefetcher->push(std::exchange(host, {}));
    if (prefetcher->size() == 0) return false;
    host = prefetcher->pop();
    for (size_t row = 0; row < host.picks.size(); ++row) host.picks[row].index = static_cast<int32_t>(row);
    gathering.pixels = device_pixels.of(host.pixels.data(), host.pixels.size(), inputs.count());
    return true;
  }

  Dataset data;
  Mixing mixing;
  HostBatch host;
  std::vector<const Sample*> coming;  // in the next batch
  DeviceCopy device_pixels, device_picks, device_filters, device_framings;
  Tensor inputs, targets, keys, partner_weight;
  Storage::Bounds labels = {};
  GatherBatch gathering;
  bool is_gathered = false, reads_set_on_host = false;
  std::optional<Framer> framer;
  std::vector<Framing> framings;
  std::optional<Prefetcher> prefetcher;  // last, so that its threads end first
};

}  // namespace

std::unique_ptr<BatchSource> picture_batches(Dataset data, const ProcessGroup& group,
                                             const LoaderOptions& options) {
  return std::make_unique<PictureBatches>(std::move(data), group, options);
}

}  // namespace ringlet
