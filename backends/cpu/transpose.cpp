// Copies that change the contiguous axis. They move square tiles whose side is a cache line, so
// that each line is read or written whole, and turn them in registers.
#include "gnomon/backends/cpu/transpose.h"

#include <emmintrin.h>

#include "gnomon/backends/cpu/commands.h"
#include "gnomon/backends/cpu/lines.h"

namespace gnomon::cpu {
namespace {

constexpr int64_t line_bytes = 64;
constexpr int64_t block_side = 512;  // The lines that one strip of tiles prefetches stay in cache.

// A matrix whose rows are contiguous in `to`, and whose columns are contiguous in `from`.
struct Block {
  const std::byte* from;
  std::byte* to;
  int64_t from_stride, to_stride;
  int64_t rows, columns;
};

template <int Item>
void interleave(__m128i a, __m128i b, __m128i& low, __m128i& high) {
  // clang-format off
  if constexpr (Item == 1) { low = _mm_unpacklo_epi8(a, b); high = _mm_unpackhi_epi8(a, b); }
  if constexpr (Item == 2) { low = _mm_unpacklo_epi16(a, b); high = _mm_unpackhi_epi16(a, b); }
  if constexpr (Item == 4) { low = _mm_unpacklo_epi32(a, b); high = _mm_unpackhi_epi32(a, b); }
  if constexpr (Item == 8) { low = _mm_unpacklo_epi64(a, b); high = _mm_unpackhi_epi64(a, b); }
  // clang-format on
}

// A square of n vectors is transposed by log2(n) perfect shuffles.
template <int Item>
[[gnu::always_inline]] inline void turn_square(const std::byte* from, int64_t from_stride,
                                               std::byte* to, int64_t to_stride) {
  constexpr int64_t n = 16 / Item;
  struct Row {
    __m128i bits;
  };
  std::array<Row, n> rows;
#pragma GCC unroll 16
  for (int64_t i = 0; i < n; ++i)
    rows[i].bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i * from_stride));
#pragma GCC unroll 4
  for (int64_t round = 1; round < n; round *= 2) {
    const std::array<Row, n> old = rows;
#pragma GCC unroll 8
    for (int64_t i = 0; i < n / 2; ++i)
      interleave<Item>(old[i].bits, old[i + n / 2].bits, rows[2 * i].bits, rows[2 * i + 1].bits);
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < n; ++i)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i * to_stride), rows[i].bits);
}

// A tile that would cross the block's edge is moved back, and copies some elements again.
template <int Item>
void copy_block(Block block) {
  constexpr int64_t side = line_bytes / Item;
  constexpr int64_t square = 16 / Item;
  for (int64_t r = 0; r < block.rows; r += side) {
    const int64_t row = std::min(r, block.rows - side);
    for (int64_t c = 0; c < block.columns; c += side) {
      const int64_t column = std::min(c, block.columns - side);
      const std::byte* const from = block.from + column * block.from_stride + row * Item;
      std::byte* const to = block.to + row * block.to_stride + column * Item;
      for (int64_t i = 0; i < side; i += square) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < side; j += square) {
          turn_square<Item>(from + j * block.from_stride + i * Item, block.from_stride,
                            to + i * block.to_stride + j * Item, block.to_stride);
        }
#pragma GCC unroll 16
        for (int64_t k = i; k < i + square; ++k) {
          __builtin_prefetch(from + k * block.from_stride + 2 * line_bytes - 1, 0, 2);
          __builtin_prefetch(to + k * block.to_stride + 3 * line_bytes, 1);
        }
      }
    }
  }
}

// `from` is contiguous along the loop `down`, and `to` along the last.
void record_blocks(Frame& f, const Array& from, const Array& to, const LoopNest& nest,
                   int64_t down) {
  const int64_t item = item_size(to.dtype());
  const int across = nest.columns();
  const int64_t rows = nest.extents[down];
  const int64_t columns = nest.extents[across];
  // A plane for each position on the other axes, as a line of one element.
  const auto planes_of = [&](const Array& x, const Dims& strides) {
    return x.view(nest.extents.without({down, across}) + Dims{1},
                  strides.without({down, across}) + Dims{0});
  };
  const Lines planes(planes_of(from, nest.strides[0]), planes_of(to, nest.strides[1]));
  const Block whole{nullptr, nullptr, nest.strides[0][across], nest.strides[1][down],
                    rows,    columns};
  const int64_t tall = std::max<int64_t>(1, rows / (block_side / 4));
  const int64_t wide = (columns + block_side - 1) / block_side;
  const int64_t blocks = planes.count() * tall * wide;
  const int64_t cost = to.size() * item / 16;
  const int parts = parts_for(static_cast<double>(cost), blocks);
  constexpr std::array copiers{copy_block<1>, copy_block<2>, copy_block<4>, copy_block<8>};
  const auto copy = copiers.at(std::countr_zero(static_cast<uint64_t>(item)));
  record(f, cost, [=] {
    parallel_for(parts, [&](int part) {
      const auto [first, count] = piece(blocks, parts, part);
      for (int64_t k = first; k < first + count; ++k) {
        const int64_t row = rows / tall * (k % tall);
        const int64_t column = columns / wide * (k / tall % wide);
        planes.for_each({k / tall / wide, 1}, [&](int64_t in_from, int64_t in_to) {
          Block block = whole;
          block.from = from.data() + in_from + column * whole.from_stride + row * item;
          block.to = to.data() + in_to + row * whole.to_stride + column * item;
          block.rows = k % tall == tall - 1 ? rows - row : rows / tall;
          block.columns = k / tall % wide == wide - 1 ? columns - column : columns / wide;
          copy(block);
        });
      }
    });
  });
}

}  // namespace

bool record_transpose(Frame& f, const Array& from, const Array& to) {
  const int64_t item = item_size(to.dtype());
  const int64_t side = line_bytes / item;
  if (to.size() < side * side) return false;
  const LoopNest nest(to.shape(), {from.strides(), to.strides()}, {0, 1});
  const int across = nest.columns();
  const auto down = std::ranges::find(nest.strides[0], item) - nest.strides[0].begin();
  if (down >= across || nest.strides[1][across] != item || nest.strides[0][across] == 0)
    return false;
  if (std::min(nest.extents[down], nest.extents[across]) < side) return false;

  record_blocks(f, from, to, nest, down);
  return true;
}

}  // namespace gnomon::cpu
