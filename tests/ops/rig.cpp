#include "rig.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <utility>

#include "base/error.h"

namespace headway::op_test {

Rig::Rig(ops::Device& device, int rows, int origin, int sequences)
    : rows(rows),
      origin(origin),
      sequences(sequences),
      memory(device),
      device_(device),
      step_(memory.poisoned<ops::Step>(1)) {}

void Rig::add_row_array(void* address, size_t row_bytes, bool may_be_wrong, const std::string& output_name) {
  row_arrays_.push_back({static_cast<std::byte*>(address), row_bytes, may_be_wrong, output_name});
}

float* Rig::updated(const std::string& name, const std::vector<float>& values) {
  float* address = input(values);
  row_arrays_.back().output_name = name;
  return address;
}

void Rig::reset_states() {
  for (void* address : states_) memory.restore(address);
}

Outputs Rig::empty_outputs() const {
  Outputs outputs;
  for (const RowArray& array : row_arrays_) {
    if (!array.output_name.empty()) outputs.push_back({array.output_name, array.row_bytes / sizeof(std::uint32_t), {}});
  }
  return outputs;
}

ops::Program Rig::program(const std::vector<ops::Op>& stages, const Pass& pass, int parts) const {
  if (pass.position + pass.rows > rows) fail("the test's schedule goes past its {} rows", rows);
  ops::Program program;
  for (const ops::Op& op : stages) program.push_back({{step_, parts * pass.rows, pass.phase, parts}, op});
  return program;
}

void Rig::feed(std::span<const Member> members) {
  ops::Step step{.serial = 1};
  std::ranges::transform(members, step.parts, [&](const Member& member) {
    const Pass& pass = member.pass;
    return ops::Part{member.sequence, origin + pass.position, pass.rows, origin + pass.committed,
                     origin + pass.acknowledged};
  });
  memory.write(step_, step);
  for (const RowArray& array : row_arrays_) {
    std::vector<std::byte> bytes;
    for (const auto& [sequence, pass] : members) {
      for (int row = 0; row < pass.rows; ++row) {
        const int shift = array.may_be_wrong ? 7 * sequence + (row >= pass.kept ? rows / 2 : 0) : 0;
        const auto* source = memory.initial(array.address) + (pass.position + row + shift) % rows * array.row_bytes;
        bytes.insert(bytes.end(), source, source + array.row_bytes);
      }
    }
    bytes.insert(bytes.end(), kGuardBytes, kPoison);
    device_.upload(array.address, bytes);
  }
}

void Rig::collect(const Pass& pass, Outputs& outputs, int part, int parts) const {
  auto output = outputs.begin();
  for (const RowArray& array : row_arrays_) {
    if (array.output_name.empty()) continue;
    const size_t part_bytes = pass.rows * array.row_bytes;
    if (!is_poison(memory.read(array.address + parts * part_bytes, kGuardBytes))) {
      fail("a write after the {} rows of {}", parts * pass.rows, array.output_name);
    }
    const auto* first = reinterpret_cast<const std::uint32_t*>(array.address + part * part_bytes);
    const auto words = memory.read(first, pass.rows * output->width);
    output->words.insert(output->words.end(), words.data(), words.data() + pass.kept * output->width);
    ++output;
  }
}

std::vector<Outputs> Rig::play_together(const std::vector<ops::Op>& stages, int part_rows) {
  const Schedule schedule = Schedule().decode_to(rows / part_rows * part_rows, part_rows);
  const std::vector<Pass>& passes = schedule.passes();
  device_.reserve(program(stages, passes[0], sequences));
  std::vector outputs(sequences, empty_outputs());
  std::vector<size_t> done(sequences);
  std::vector<int> order(sequences);
  std::iota(order.begin(), order.end(), 0);
  for (std::mt19937 chance(part_rows); std::ranges::min(done) < passes.size();) {
    std::ranges::shuffle(order, chance);
    std::vector<Member> members;
    for (const int sequence : order) {
      const bool rests = chance() % (sequence + 2) == 0;
      if (!rests && done[sequence] < passes.size()) members.push_back({sequence, passes[done[sequence]++]});
    }
    const auto parts = static_cast<int>(members.size());
    if (parts == 0) continue;
    feed(members);
    device_.run(program(stages, members[0].pass, parts));
    device_.synchronize();
    for (int part = 0; part < parts; ++part) collect(members[part].pass, outputs[members[part].sequence], part, parts);
  }
  memory.check_guards();
  return outputs;
}

Outputs Rig::play(const std::vector<ops::Op>& stages, const Schedule& schedule, Launch launch, int sequence) {
  Outputs outputs = empty_outputs();
  for (const Pass& pass : schedule.passes()) device_.reserve(program(stages, pass));

  std::map<std::pair<ops::Phase, int>, std::unique_ptr<ops::Graph>> graphs;
  for (const Pass& pass : schedule.passes()) {
    feed(std::array{Member{sequence, pass}});
    if (launch == Launch::direct) {
      device_.run(program(stages, pass));
    } else if (launch == Launch::recorded) {
      auto& graph = graphs[{pass.phase, pass.rows}];
      if (!graph) graph = device_.record(program(stages, pass));
      graph->launch();
    } else {
      for (const ops::Op& op : stages) {
        device_.run(program({op}, pass));
        device_.synchronize();
      }
    }
    device_.synchronize();
    collect(pass, outputs);
  }
  memory.check_guards();
  return outputs;
}

}  // namespace headway::op_test
