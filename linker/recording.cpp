#include "gnomon/linker/recording.h"

#include <queue>

#include "gnomon/graph/ops/leaves.h"
#include "gnomon/linker/arena.h"

namespace gnomon {
namespace {

// In nanoseconds. Shorter work is not worth giving up Python's interpreter lock for.
constexpr double long_work = 10'000;

Array stand_in_for(const Array& array, bool writable) {
  auto placeholder = std::make_shared<Buffer>();
  placeholder->writable = writable;
  return {std::move(placeholder), array.dtype(), array.shape(), array.strides()};
}

double cost_of(const Frame& f) {
  double cost = 0;
  for (const CommandPtr& command : f.commands) cost += command->cost();
  return cost;
}

// Gives scratch its offsets, step by step.
class ScratchPlacer {
 public:
  int64_t place(int64_t bytes, int last_step) {
    const int64_t offset = layout_.take(bytes);
    live_.emplace(last_step, offset, bytes);
    return offset;
  }

  void finish_step(int step) {
    for (; !live_.empty() && std::get<0>(live_.top()) <= step; live_.pop()) {
      layout_.give_back(std::get<1>(live_.top()), std::get<2>(live_.top()));
    }
  }

  int64_t size() const { return layout_.size(); }

 private:
  using Live = std::tuple<int, int64_t, int64_t>;
  ArenaLayout layout_;
  std::priority_queue<Live, std::vector<Live>, std::greater<>> live_;
};

}  // namespace

Recording::Recording(const Program& program, const Device& device,
                     std::span<const Binding> bindings)
    : program_(program), device_(device), values_(program.dag.value_count()), segments_(1) {
  for (int value = 0; value < program.dag.value_count(); ++value) {
    if (const Array* fixed = constant_value(program.dag.var(value))) values_[value] = *fixed;
  }
  for (size_t i = 0; i < bindings.size(); ++i) {
    values_[program.sources[i]] = stand_in_for(*bindings[i].value, bindings[i].writable);
  }
  for (int s = 0; s < std::ssize(program.steps); ++s) {
    if (program.steps[s].timing == Timing::dynamic) segments_.push_back({.begin = s});
    segments_.back().end = s + 1;
  }
}

void Recording::run(std::span<const Binding> bindings, BufferPtr& arena, Caller& caller) {
  for (size_t i = 0; i < bindings.size(); ++i) {
    values_[program_.sources[i]].buffer()->point_at(bindings[i].value->data(),
                                                    bindings[i].value->buffer());
  }
  for (size_t i = 0; i < segments_.size(); ++i) {
    Segment& segment = segments_[i];
    if (i > 0) run_dynamic_step(i, caller);
    if (i >= valid_) {
      record(segment, bindings);
      valid_ = i + 1;
    }
    if (segment.cost > long_work) caller.will_block();
    provide_memory(segment, arena);
    for (const auto& [command, site] : segment.commands) {
      blaming(site, [&command = command] { command->prepare(); });
      command->run();
    }
    if (i + 1 < segments_.size()) expire(segment);
  }
  for (const Segment& segment : segments_) {
    for (const auto* list : {&segment.head_commit_commands, &segment.commit_commands}) {
      for (const auto& [command, site] : *list)
        blaming(site, [&command = command] { command->prepare(); });
    }
  }
}

void Recording::commit() noexcept {
  for (const Segment& segment : segments_) {
    for (const Recorded& each : segment.head_commit_commands) each.command->run();
    for (const Recorded& each : segment.commit_commands) each.command->run();
  }
}

void Recording::release() noexcept {
  for (const int value : program_.sources) values_[value].buffer()->point_at(nullptr);
  for (Segment& segment : segments_) {
    segment.head_commit_commands.clear();
    for (const auto& each : segment.per_call) each.first->point_at(nullptr);
    for (const auto& each : segment.stand_ins) each.first->point_at(nullptr);
  }
  expiring_.clear();
}

Frame Recording::record_step(const Step& step) const {
  const Node& node = *program_.dag.node(step.node);
  Arrays inputs;
  inputs.reserve(node.inputs().size());
  for (const int value : program_.dag.inputs(step.node)) inputs.push_back(values_[value]);
  Frame f(node, std::move(inputs), step.overwrites);
  blaming(node.site(), [&] { f.record_node(device_); });
  return f;
}

// Later steps see the outputs through stand-ins, which last for as long as the layouts do.
void Recording::run_dynamic_step(size_t segment_number, Caller& caller) {
  Segment& segment = segments_[segment_number];
  const Step& step = program_.steps[segment.begin];
  Frame f = record_step(step);
  if (cost_of(f) > long_work) caller.will_block();
  for (CommandPtr& command : f.commands) {
    if (step.commits) segment.head_commit_commands.push_back({std::move(command), f.node().site()});
  }
  if (step.commits) f.commands.clear();
  blaming(f.node().site(), [&] { f.finish(); });

  segment.stand_ins.resize(f.outputs.size());
  for (int k = 0; k < std::ssize(f.outputs); ++k) {
    const Array& real = f.outputs[k];
    const int value = program_.dag.output(step.node, k);
    Array& seen = values_[value];
    BufferPtr& stand_in = segment.stand_ins[k].first;
    const bool in_place =
        step.overwrites[k] >= 0 && real.buffer() == f.input(step.overwrites[k]).buffer();
    if (!stand_in || !seen.same_layout(real) ||
        seen.buffer() != (in_place ? real.buffer() : stand_in) ||
        seen.buffer()->writable != real.buffer()->writable) {
      valid_ = std::min(valid_, segment_number);
      seen = stand_in_for(real, real.buffer()->writable);
      segment.stand_ins[k] = {seen.buffer(), program_.release[value]};
    }
    if (in_place) {
      seen = real;
    } else {
      stand_in->point_at(real.data(), real.resolved().buffer());
    }
  }
}

void Recording::record(Segment& segment, std::span<const Binding> bindings) {
  segment = {.begin = segment.begin,
             .end = segment.end,
             .head_commit_commands = std::move(segment.head_commit_commands),
             .stand_ins = std::move(segment.stand_ins)};
  ScratchPlacer placer;
  for (int s = segment.begin; s < segment.end; ++s) {
    const Step& step = program_.steps[s];
    if (step.timing == Timing::dynamic) continue;
    Frame f = record_step(step);
    const int first = program_.dag.output(step.node);
    std::ranges::copy(f.outputs, values_.begin() + first);
    if (step.timing == Timing::once) {
      blaming(f.node().site(), [&] { f.finish(); });
      continue;
    }
    for (const BufferPtr& buffer : f.buffers) {
      int last = step.commits ? static_cast<int>(program_.steps.size()) - 1 : s;
      for (size_t k = 0; k < f.outputs.size(); ++k) {
        if (f.outputs[k].buffer() == buffer) last = std::max(last, program_.release[first + k]);
      }
      if (last < segment.end) {
        segment.scratch.emplace_back(buffer, placer.place(buffer->bytes(), last));
      } else {
        segment.per_call.emplace_back(buffer, last);
      }
    }
    placer.finish_step(s);
    segment.cost += cost_of(f);
    for (CommandPtr& command : f.commands) {
      (step.commits ? segment.commit_commands : segment.commands)
          .push_back({std::move(command), f.node().site()});
    }
  }
  segment.arena_bytes = placer.size();
  if (&segment == &segments_.back()) record_results(segment, bindings);
}

// The copies into borrowed memory come after every step, and so after every read of an old value.
void Recording::record_results(Segment& segment, std::span<const Binding> bindings) {
  results_.clear();
  for (size_t r = 0; r < program_.results.size(); ++r) {
    const Array& value = results_.emplace_back(values_[program_.results[r]]);
    const int target = program_.interface.results[r].target;
    if (target < 0 || program_.exchanged[r] || !bindings[target].keeps_memory) continue;
    const Array& memory = values_[program_.sources[target]];
    if (memory.shape() != value.shape()) continue;
    Frame f(*program_.interface.results[r].value.node(), {});
    device_.copy(f, value, memory);
    segment.cost += cost_of(f);
    for (CommandPtr& command : f.commands)
      segment.commit_commands.push_back({std::move(command), {}});
    results_.back() = memory;
  }
}

void Recording::provide_memory(Segment& segment, BufferPtr& arena) {
  if (segment.arena_bytes > 0) {
    if (!arena || arena->bytes() < segment.arena_bytes) {
      arena.reset();
      arena = Buffer::allocated(segment.arena_bytes);
    }
    if (std::exchange(segment.arena, arena->data()) != arena->data()) {
      for (const auto& [buffer, offset] : segment.scratch) buffer->point_at(arena->data() + offset);
    }
  }
  for (const auto& each : segment.per_call) {
    BufferPtr memory = Buffer::allocated(each.first->bytes());
    std::byte* const data = memory->data();
    each.first->point_at(data, std::move(memory));
  }
}

void Recording::expire(const Segment& segment) {
  const auto later = [](const auto& a, const auto& b) { return a.first > b.first; };
  for (const auto* list : {&segment.per_call, &segment.stand_ins}) {
    for (const auto& [buffer, last] : *list) {
      expiring_.emplace_back(last, buffer.get());
      std::ranges::push_heap(expiring_, later);
    }
  }
  while (!expiring_.empty() && expiring_.front().first < segment.end) {
    expiring_.front().second->point_at(nullptr);
    std::ranges::pop_heap(expiring_, later);
    expiring_.pop_back();
  }
}

}  // namespace gnomon
