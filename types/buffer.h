#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gnomon {

class Buffer;
using BufferPtr = std::shared_ptr<Buffer>;

// A stretch of memory that arrays view. It is one of three things: memory of its own, memory that
// someone else keeps alive, or a placeholder that is pointed at other memory call by call.
class Buffer {
 public:
  using Release = void (*)(void* keeper);

  // A placeholder for `bytes` bytes.
  explicit Buffer(int64_t bytes = 0) : bytes_(bytes) {}

  // Someone else's memory. `release(keeper)` is called when the last view of it goes.
  Buffer(void* data, bool may_write, void* keeper, Release release)
      : writable(may_write),
        lent(true),
        data_(static_cast<std::byte*>(data)),
        keeper_(keeper),
        release_(release) {}

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  static BufferPtr allocated(int64_t bytes);

  // Gives a placeholder memory of its own, for good. The contents are unspecified.
  void allocate();

  // Points a placeholder at `data`, which `base`, if given, keeps alive.
  void point_at(std::byte* data, BufferPtr base = nullptr) {
    data_ = data;
    base_ = std::move(base);
  }

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  const BufferPtr& base() const { return base_; }

  // The keeper of someone else's memory, if it was lent with this very `release`.
  void* keeper(Release release) const { return release_ == release ? keeper_ : nullptr; }

  bool writable = true;
  bool lent = false;  // The user can reach this memory, so it may overlap other memory of theirs.

 private:
  bool owns_ = false;
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
  BufferPtr base_;
  void* keeper_ = nullptr;
  Release release_ = nullptr;
};

}  // namespace gnomon
