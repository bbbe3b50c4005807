#pragma once

#include <vector>

#include "gnomon/types/dtype.h"

namespace gnomon::cpu {

// Batcher's odd-even merge sort: a fixed list of exchanges, so each lane of a vector can sort a
// line of its own. On short lines that beats a quicksort, which pays for its branches and its seed.
class Network {
 public:
  static constexpr int64_t longest = 1024;
  static constexpr int row_bytes = 32;

  explicit Network(int64_t length);

  // Sorts each column of `length` rows. They hold no NaN, and no -0.0.
  void sort(DType dtype, void* table) const;

  struct Exchange {
    uint16_t low, high;  // Offsets of rows, in bytes.
  };

 private:
  std::vector<Exchange> exchanges_;
};

}  // namespace gnomon::cpu
