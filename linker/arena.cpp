#include "gnomon/linker/arena.h"

#include <algorithm>
#include <iterator>

namespace gnomon {
namespace {

// Whole cache lines, so that buffers are aligned and threads do not share one.
int64_t padded(int64_t bytes) { return std::max<int64_t>((bytes + 63) / 64 * 64, 64); }

}  // namespace

int64_t ArenaLayout::take(int64_t bytes) {
  bytes = padded(bytes);
  // The first gap that fits, or else the one at the end, which can grow.
  const auto gap = std::ranges::find_if(gaps_, [&](const auto& each) {
    return each.second - each.first >= bytes || each.second == size_;
  });
  const int64_t start = gap == gaps_.end() ? size_ : gap->first;
  if (gap != gaps_.end()) {
    if (gap->second > start + bytes) gaps_.emplace(start + bytes, gap->second);
    gaps_.erase(gap);
  }
  size_ = std::max(size_, start + bytes);
  return start;
}

void ArenaLayout::give_back(int64_t offset, int64_t bytes) {
  int64_t end = offset + padded(bytes);
  if (const auto after = gaps_.extract(end)) end = after.mapped();
  const auto next = gaps_.lower_bound(offset);
  if (next != gaps_.begin() && std::prev(next)->second == offset) {
    std::prev(next)->second = end;
  } else {
    gaps_.emplace(offset, end);
  }
}

}  // namespace gnomon
