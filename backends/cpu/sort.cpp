// Sorting, on Highway's vectorised quicksort. A stable sort has only one result, so the work may
// be cut by the thread count.
#include <hwy/contrib/sort/vqsort.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/cpu.h"
#include "gnomon/backends/cpu/lines.h"
#include "gnomon/backends/cpu/network.h"

namespace gnomon::cpu {
namespace {

constexpr int64_t least_shared_line = 1 << 15;  // Threads do not share a shorter line.

// Highway mistakes NaN, infinities and the sign of zero, so keys must have none of them.
template <class Key>
void sort_keys(Key* keys, int64_t count) {
  if (count <= 8) return std::sort(keys, keys + count);
  thread_local const hwy::Sorter sorter;
  sorter(keys, count, hwy::SortAscending{});
}

// Keys that divide a line into buckets of about equal size.
template <class Key>
class Splitters {
 public:
  template <class KeyAt>
  Splitters(int buckets, int64_t length, KeyAt key_at) : buckets_(buckets) {
    constexpr int samples = 1024;
    std::array<Key, samples> sample;
    // The jitter keeps the samples from falling in step with periodic data.
    const int64_t gap = length / samples;
    for (int64_t i = 0; i < samples; ++i) sample[i] = key_at(i * gap + i * 7919 % gap);
    sort_keys(sample.data(), samples);
    for (int k = 0; k < buckets; ++k) least_[k] = sample[k * samples / buckets];
  }

  Key median() const { return least_[buckets_ / 2]; }

  int bucket(Key key) const {
    int found = 0;
    for (int step = buckets_ / 2; step > 0; step /= 2)
      found += step & -int{key >= least_[found + step]};
    return found;
  }

 private:
  int buckets_;
  std::array<Key, max_threads> least_{};
};

using Counts = std::array<int64_t, max_threads>;

// Both write the keys bucket by bucket, and give where each bucket starts. Another thread may
// change the line between their two passes, so neither trusts its counts to keep it within bounds.
template <class Key, class KeyAt>
Counts deal(Key* keys, int64_t length, int buckets, KeyAt key_at) {
  const Splitters<Key> splitters(buckets, length, key_at);
  std::array<Counts, max_threads> starts;
  parallel_for(buckets, [&, key_at](int part) {
    const auto [first, count] = piece(length, buckets, part);
    Counts counts{};
    for (int64_t i = first; i < first + count; ++i) ++counts[splitters.bucket(key_at(i))];
    starts[part] = counts;
  });
  int64_t total = 0;
  for (int k = 0; k < buckets; ++k) {
    for (int part = 0; part < buckets; ++part) total += std::exchange(starts[part][k], total);
  }
  parallel_for(buckets, [&, key_at](int part) {
    const auto [first, count] = piece(length, buckets, part);
    const int64_t last = length - 1;
    Counts next = starts[part];
    for (int64_t i = first; i < first + count; ++i) {
      const Key key = key_at(i);
      keys[std::min(next[splitters.bucket(key)]++, last)] = key;
    }
  });
  return starts[0];
}

// Two cursors fit in registers, which makes this several times faster. Keys are read in groups,
// since a processor may hold back a read until it knows where earlier writes go.
template <class Key, class KeyAt>
Counts deal_in_two(Key* keys, int64_t length, KeyAt key_at) {
  const Key median = Splitters<Key>(2, length, key_at).median();
  std::array<int64_t, 2> lesser{};
  parallel_for(2, [&lesser, length, median, key_at](int part) {
    const auto [first, count] = piece(length, 2, part);
    int64_t found = 0;
    for (int64_t i = first; i < first + count; ++i) found += key_at(i) < median;
    lesser[part] = found;
  });
  parallel_for(2, [=](int part) {
    const auto [first, count] = piece(length, 2, part);
    const KeyAt own_key_at = key_at;
    int64_t low = part * lesser[0];
    int64_t high = lesser[1] + first + (1 - part) * lesser[0];
    const auto put = [&low, &high, keys, median, last = length - 1](Key key) {
      const int64_t is_less = key < median;
      keys[std::min(high + ((low - high) & -is_less), last)] = key;
      low += is_less;
      high += 1 - is_less;
    };
    constexpr int64_t group = 8;
    int64_t i = first;
    for (; i + group <= first + count; i += group) {
      std::array<Key, group> next;
#pragma GCC unroll 8
      for (int64_t k = 0; k < group; ++k) next[k] = own_key_at(i + k);
#pragma GCC unroll 8
      for (const Key key : next) put(key);
    }
    for (; i < first + count; ++i) put(own_key_at(i));
  });
  return {0, lesser[0] + lesser[1]};
}

// Fills `keys` with `key_at` of each position, in ascending order. For several threads, the keys
// are first dealt into buckets, a power of two of them, which are then sorted apart.
template <class Key, class KeyAt>
void fill_sorted(Key* keys, int64_t length, int buckets, KeyAt key_at) {
  if (buckets == 1) {
    for (int64_t i = 0; i < length; ++i) keys[i] = key_at(i);
    return sort_keys(keys, length);
  }
  const Counts starts =
      buckets == 2 ? deal_in_two(keys, length, key_at) : deal(keys, length, buckets, key_at);
  parallel_for(buckets, [&](int k) {
    sort_keys(keys + starts[k], (k + 1 < buckets ? starts[k + 1] : length) - starts[k]);
  });
}

// The nearest finite number, with the greatest for NaN and 0.0 for -0.0.
template <class T>
T tame(T value) {
  if constexpr (is_real<T>) {
    constexpr T most = std::numeric_limits<T>::max();
    if (!(std::abs(value) <= most)) [[unlikely]]
      return value < 0 ? -most : most;
    return value + T{0};
  }
  return value;
}

// Puts back what `tame` took from the sorted keys, in the order in which the line has it.
template <class T>
void restore(Line<T> x, T* keys) {
  constexpr T most = std::numeric_limits<T>::max();
  T* const end = keys + x.length;
  T* zero = std::lower_bound(keys, end, T{0});
  if (keys[0] != -most && end[-1] != most && (zero == end || *zero != 0)) return;
  T* low = keys;
  T* high = end;
  int64_t infinities = 0;
  for (int64_t i = 0; i < x.length; ++i) {
    const T value = x[i];
    // Zeros are often many, so they are copied without a branch.
    T spare;
    const bool is_zero = (int{value == 0} & int{zero != end}) != 0;
    *(is_zero ? zero : &spare) = value;
    zero += is_zero;
    if (std::abs(value) <= most) [[likely]]
      continue;
    if (value < 0) *low++ = value;
    if (value > 0) ++infinities;
    if (is_nan(value)) *--high = value;
  }
  std::reverse(high, end);
  std::fill(high - infinities, high, std::numeric_limits<T>::infinity());
}

// A job gives the key at each position of a line, and makes the result out of the sorted keys.
template <class T>
struct SortJob {
  using Element = T;
  using Key = T;

  SortJob(Line<T> line, int /*parts*/) : x(line) {}
  T operator()(int64_t i) const { return tame(x[i]); }
  void finish(T* keys, int /*parts*/) const {
    if constexpr (is_real<T>) restore(x, keys);
  }

  Line<T> x;
};

// An unsigned number that compares as the value does.
template <class T>
uint64_t ordinal(T value) {
  if constexpr (is_real<T>) {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    constexpr int sign = 8 * sizeof(T) - 1;
    if (is_nan(value)) [[unlikely]]
      return ~Bits{0};
    const auto bits = std::bit_cast<Bits>(value + T{0});
    return bits ^ (-(bits >> sign) | Bits{1} << sign);
  } else {
    return static_cast<uint64_t>(value) - static_cast<uint64_t>(std::numeric_limits<T>::min());
  }
}

// A key for `argsort` has the leading bits of an element's ordinal, and below them its position,
// which makes it stable. Its 62 bits are held as a positive normal double, since doubles compare as
// their bits do and vectors sort them faster than they sort int64.
class Packing {
 public:
  Packing(int64_t length, uint64_t least, uint64_t most)
      : least_(least),
        position_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(length - 1)))),
        dropped_(
            std::max(0, static_cast<int>(std::bit_width(most - least)) + position_bits_ - 62)) {}

  bool is_exact() const { return dropped_ == 0; }
  double pack(uint64_t ordinal, int64_t position) const {
    const uint64_t bits = (ordinal - least_) >> dropped_ << position_bits_ | position;
    return std::bit_cast<double>((bits & (~uint64_t{0} >> 2)) + bias);
  }
  uint64_t lead(double key) const {
    return (std::bit_cast<uint64_t>(key) - bias) >> position_bits_;
  }
  int64_t position(double key) const {
    return std::bit_cast<int64_t>(key) & ((int64_t{1} << position_bits_) - 1);
  }

  // For the ordinals that share this key's leading bits.
  Packing within(double key) const {
    const uint64_t least = least_ + (lead(key) << dropped_);
    return {int64_t{1} << position_bits_, least, least + (uint64_t{1} << dropped_) - 1};
  }

 private:
  static constexpr uint64_t bias = uint64_t{1} << 52;

  uint64_t least_;
  int position_bits_;
  int dropped_;
};

template <class T>
Packing packing_for(Line<T> x, int parts) {
  if constexpr (sizeof(T) < 8 || is_real<T>)
    return {x.length, 0, ~uint64_t{0} >> (64 - 8 * sizeof(T))};
  std::array<uint64_t, max_threads> least, most;
  parallel_for(parts, [&](int part) {
    const auto [first, count] = piece(x.length, parts, part);
    T low = x[first];
    T high = low;
    for (int64_t i = first; i < first + count; ++i) {
      low = std::min(low, x[i]);
      high = std::max(high, x[i]);
    }
    least[part] = ordinal(low);
    most[part] = ordinal(high);
  });
  return {x.length, *std::min_element(least.begin(), least.begin() + parts),
          *std::max_element(most.begin(), most.begin() + parts)};
}

// Sorts each run of keys that tie in their leading bits again, by the bits that were dropped.
// Those fit beside a position of up to 30 bits.
template <class T>
void break_ties(Line<T> x, double* keys, const Packing& packing) {
  const auto ordinal_of = [&](double key) {
    return ordinal(x[std::min(packing.position(key), x.length - 1)]);
  };
  double* const end = keys + x.length;
  for (double *run = keys, *stop = keys; run < end; run = stop) {
    for (stop = run + 1; stop < end && packing.lead(*stop) == packing.lead(*run);) ++stop;
    if (stop - run == 1) [[likely]]
      continue;
    const Packing finer = packing.within(*run);
    for (double* key = run; key < stop; ++key)
      *key = finer.pack(ordinal_of(*key), packing.position(*key));
    if (!std::is_sorted(run, stop)) sort_keys(run, stop - run);
  }
}

template <class T>
struct ArgsortJob {
  using Element = T;
  using Key = double;

  ArgsortJob(Line<T> line, int parts) : x(line), packing(packing_for(line, parts)) {}
  double operator()(int64_t i) const { return packing.pack(ordinal(x[i]), i); }
  void finish(double* keys, int parts) const {
    if (!packing.is_exact()) break_ties(x, keys, packing);
    parallel_for(parts, [&](int part) {
      const auto [first, count] = parts == 1 ? Range{0, x.length} : piece(x.length, parts, part);
      for (int64_t i = first; i < first + count; ++i) {
        const int64_t position = packing.position(keys[i]);
        std::memcpy(keys + i, &position, sizeof position);
      }
    });
  }

  Line<T> x;
  Packing packing;
};

// Threads take whole lines if there are enough, and otherwise share each. Short lines go through a
// network several at a time. A line of the result that is not contiguous is made in scratch.
template <class Job>
class SortCommand final : public Command {
 public:
  SortCommand(Frame& f, Array x, Array out)
      : x_(std::move(x)), out_(std::move(out)), lines_(x_, out_), length_(x_.shape().back()) {
    const int shares = thread_count() == 1 ? 1 : parts_for(cost(), int64_t{4} * thread_count());
    if (lines_.count() < thread_count() && length_ >= least_shared_line) {
      buckets_ = thread_count() == 2 ? 2 : std::max(2, shares / 2);
    } else {
      parts_ = static_cast<int>(std::min<int64_t>(shares, lines_.count()));
    }
    if (length_ <= Network::longest && lines_.count() >= parts_ * lanes) network_.emplace(length_);
    if (out_.strides().back() != sizeof(Key)) scratch_ = f.scratch(out_.dtype(), {parts_, length_});
  }

  double cost() const override { return 5 * static_cast<double>(x_.size()); }

  void run() noexcept override {
    parallel_for(parts_, [this](int part) {
      if (network_) return sort_together(part);
      lines_.for_each(piece(lines_.count(), parts_, part), [&](int64_t from, int64_t to) {
        const Job job(line_at<T>(x_, from), buckets_);
        fill_sorted(keys_for(part, to), length_, buckets_, job);
        finish(job, part, to);
      });
    });
  }

 private:
  using T = typename Job::Element;
  using Key = typename Job::Key;
  static constexpr int64_t lanes = Network::row_bytes / sizeof(Key);

  Key* keys_for(int part, int64_t to) const {
    return scratch_ ? scratch_.data<Key>() + part * length_ : &at<Key>(out_.data(), to);
  }

  void finish(const Job& job, int part, int64_t to) const {
    Key* const keys = keys_for(part, to);
    job.finish(keys, buckets_);
    if (!scratch_) return;
    const Line<Key> result = line_at<Key>(out_, to);
    for (int64_t i = 0; i < result.length; ++i) std::memcpy(&result[i], keys + i, sizeof(Key));
  }

  void sort_together(int part) const {
    alignas(Network::row_bytes) std::array<Key, Network::longest * lanes> table;
    std::array<std::optional<Job>, lanes> jobs;
    std::array<int64_t, lanes> places{};
    const int64_t length = length_;
    std::fill_n(table.begin(), length * lanes, Key{});
    int64_t filled = 0;
    const auto flush = [&] {
      network_->sort(dtype_of<Key>, table.data());
      for (int64_t lane = 0; lane < filled; ++lane) {
        Key* const keys = keys_for(part, places[lane]);
        for (int64_t i = 0; i < length; ++i) keys[i] = table[i * lanes + lane];
        finish(*jobs[lane], part, places[lane]);
      }
      filled = 0;
    };
    lines_.for_each(piece(lines_.count(), parts_, part), [&](int64_t from, int64_t to) {
      const Job job = jobs[filled].emplace(line_at<T>(x_, from), 1);
      Key* const column = table.data() + filled;
      for (int64_t i = 0; i < length; ++i) column[i * lanes] = job(i);
      places[filled] = to;
      if (++filled == lanes) flush();
    });
    if (filled > 0) flush();
  }

  Array x_, out_, scratch_;
  Lines lines_;
  int64_t length_;
  int parts_ = 1;
  int buckets_ = 1;
  std::optional<Network> network_;
};

}  // namespace

void CpuDevice::sort(Frame& f, const Array& x, const Array& out) const {
  if (x.size() == 0) return;
  visit_sortable(x.dtype(), [&]<class T>(T) { f.record<SortCommand<SortJob<T>>>(f, x, out); });
}

void CpuDevice::argsort(Frame& f, const Array& x, const Array& out) const {
  if (x.size() == 0) return;
  visit_sortable(x.dtype(), [&]<class T>(T) { f.record<SortCommand<ArgsortJob<T>>>(f, x, out); });
}

}  // namespace gnomon::cpu
