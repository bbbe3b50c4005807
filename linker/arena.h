#pragma once

#include <cstdint>
#include <map>

namespace gnomon {

// Chooses offsets in one block of scratch for buffers that come and go.
class ArenaLayout {
 public:
  int64_t take(int64_t bytes);
  void give_back(int64_t offset, int64_t bytes);

  // The size that the block must have.
  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> gaps_;  // From start to end.
  int64_t size_ = 0;
};

}  // namespace gnomon
