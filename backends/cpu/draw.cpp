// Spreads a draw over the threads. An element's bits follow from its index, so any cut will do.
#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/pool.h"
#include "gnomon/backends/cpu/samplers.h"

namespace gnomon::cpu {
namespace {

// The elements of one row of a matrix, whatever its dtype.
class Row {
 public:
  Row(const Array& x, int64_t row)
      : data_(x.data() + row * x.stride(0)), stride_(x.stride(1)), dtype_(x.dtype()) {}

  DType dtype() const { return dtype_; }
  bool is_repeated() const { return stride_ == 0; }

  template <class T>
  T get(int64_t i) const {
    return read_as<T>(dtype_, data_ + i * stride_);
  }

  template <class T>
  void set(int64_t i, T value) const {
    visit(dtype_, [&]<class Stored>(Stored) {
      at<Stored>(data_, i * stride_) = static_cast<Stored>(value);
    });
  }

 private:
  std::byte* data_;
  int64_t stride_;
  DType dtype_;
};

// One draw of a batch, flattened.
struct Job {
  Bits bits;
  Row first, second, out;
};

template <class Sampler>
[[gnu::flatten]] void fill_by(const Job& job, Range range) {
  const auto parameters = [&](int64_t i) {
    return std::pair{job.first.get<typename Sampler::First>(i),
                     job.second.get<typename Sampler::Second>(i)};
  };
  const int64_t end = range.start + range.count;
  const bool repeated = job.first.is_repeated() && job.second.is_repeated();
  Blocks blocks(job.bits);
  // A run of elements with equal parameters shares the setting up.
  for (int64_t i = range.start; i < end;) {
    const auto current = parameters(i);
    const Sampler sampler(current.first, current.second);
    do {
      Source source(blocks, i);
      job.out.set(i, sampler(source));
      ++i;
    } while (i < end && (repeated || parameters(i) == current));
  }
}

// Each count is binomial in the trials and the probability that those before it have left.
void fill_multinomial(const Job& job, Range range, int64_t categories) {
  const double slack = probability_slack(job.second.dtype());
  Blocks blocks(job.bits);
  for (int64_t row = range.start; row < range.start + range.count; row += categories) {
    const int64_t last = row + categories - 1;
    auto trials = job.first.get<int64_t>(row);
    double mass = 1;
    // Rounding must not leave trials to categories at the end that have no probability.
    int64_t taker = last;
    while (taker > row && job.second.get<double>(taker) == 0) --taker;
    for (int64_t i = row; i < last; ++i) {
      const auto p = job.second.get<double>(i);
      const bool takes_all = p > 0 && (p >= mass || (i == taker && mass - p < slack));
      Source source(blocks, i);
      int64_t count = takes_all ? trials : 0;
      if (!takes_all && p > 0 && trials > 0) count = Binomial(trials, p / mass)(source);
      job.out.set(i, count);
      trials -= count;
      mass -= p;
    }
    job.out.set(last, trials);
  }
}

class DrawCommand final : public Command {
 public:
  // `rows` is the same draw, with each array as a matrix that has a row for each state.
  DrawCommand(Draw draw, Draw rows) : draw_(std::move(draw)), rows_(std::move(rows)) {}

  double cost() const override { return static_cast<double>(draw_.out.size()) * element_cost(); }

  void prepare() override {
    check_parameters(draw_.distribution, draw_.out.dtype(), draw_.first, draw_.second);
  }

  void run() noexcept override {
    const int64_t length = rows_.out.extent(1);
    if (length == 0) return;
    const bool by_rows = draw_.distribution == Distribution::multinomial;
    const int64_t unit = by_rows ? draw_.out.shape().back() : variates_unit;
    const int parts = parts_for(static_cast<double>(length) * element_cost(), length / unit);
    for (int64_t row = 0; row < rows_.out.extent(0); ++row) {
      const Row state(rows_.state, row);
      const Bits bits(state.get<uint64_t>(0), state.get<uint64_t>(1), draw_.serial);
      parallel_for(parts, [&](int part) { fill(bits, row, piece(length, parts, part, unit)); });
    }
  }

 private:
  double element_cost() const { return is_standard(draw_.distribution) ? 1.5 : 25; }

  void fill(const Bits& bits, int64_t row, Range range) const {
    using enum Distribution;
    const Array& out = rows_.out;
    if (is_standard(draw_.distribution)) {
      const auto fill_as = [&]<class T>(T* data) {
        fill_standard(draw_.distribution, bits, data + row * out.extent(1), range.start,
                      range.count);
      };
      return out.dtype() == DType::float32 ? fill_as(out.data<float>())
                                           : fill_as(out.data<double>());
    }
    const Job job{bits, {rows_.first, row}, {rows_.second, row}, {out, row}};
    switch (draw_.distribution) {
      case gamma: return fill_by<Gamma>(job, range);
      case beta: return fill_by<Beta>(job, range);
      case poisson: return fill_by<Poisson>(job, range);
      case binomial: return fill_by<Binomial>(job, range);
      case multinomial: return fill_multinomial(job, range, draw_.out.shape().back());
      case integers: return fill_by<Integers<false>>(job, range);
      default: return fill_by<Integers<true>>(job, range);
    }
  }

  Draw draw_, rows_;
};

}  // namespace

void CpuDevice::draw(Frame& f, const Draw& draw) const {
  const Dims& shape = draw.out.shape();
  const int batch = draw.state.rank() - 1;
  const Dims flat{element_count(shape.first(batch)), element_count(shape.from(batch))};
  Draw rows = draw;
  rows.state = reshape(f, draw.state, {flat[0], 2});
  rows.out = reshape(f, draw.out, flat);
  if (!is_standard(draw.distribution)) {
    rows.first = reshape(f, draw.first.broadcast_to(shape), flat);
    rows.second = reshape(f, draw.second.broadcast_to(shape), flat);
  }
  f.record<DrawCommand>(draw, std::move(rows));
}

}  // namespace gnomon::cpu
