#pragma once

#include <pthread.h>

#include <mutex>

namespace gnomon {

// A process-wide mutex, one for each `Owner`, that `fork` takes first: a child never inherits it
// locked, or the data behind it half changed. No other such mutex may be taken while it is held.
template <class Owner>
class ProcessLock {
 public:
  ProcessLock() : guard_(mutex) { static_cast<void>(registered); }

 private:
  static inline std::mutex mutex;
  static inline const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

  std::lock_guard<std::mutex> guard_;
};

}  // namespace gnomon
