#include "rig.h"

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "base/error.h"

namespace headway::op_test {

Rig::Rig(ops::Device& device, int rows, int origin)
    : rows(rows), origin(origin), memory(device), device_(device), step_(memory.poisoned<ops::Step>(1)) {}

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

ops::Program Rig::program(const std::vector<ops::Op>& stages, const Pass& pass) const {
  if (pass.position + pass.rows > rows) fail("the test's schedule goes past its {} rows", rows);
  ops::Program program;
  for (const ops::Op& op : stages) program.push_back({{step_, pass.rows, pass.phase}, op});
  return program;
}

void Rig::feed(const Pass& pass) {
  memory.write(step_, {.serial = 1,
                       .position = origin + pass.position,
                       .rows = pass.rows,
                       .committed = origin + pass.committed,
                       .acknowledged = origin + pass.acknowledged});
  for (const RowArray& array : row_arrays_) {
    std::vector bytes(pass.rows * array.row_bytes + kGuardBytes, kPoison);
    for (int row = 0; row < pass.rows; ++row) {
      const int shift = row >= pass.kept && array.may_be_wrong ? rows / 2 : 0;
      const std::byte* source = memory.initial(array.address) + (pass.position + row + shift) % rows * array.row_bytes;
      std::copy_n(source, array.row_bytes, &bytes[row * array.row_bytes]);
    }
    device_.upload(array.address, bytes);
  }
}

void Rig::collect(const Pass& pass, Outputs& outputs) const {
  auto output = outputs.begin();
  for (const RowArray& array : row_arrays_) {
    if (array.output_name.empty()) continue;
    if (!is_poison(memory.read(array.address + pass.rows * array.row_bytes, kGuardBytes))) {
      fail("a write after the {} rows of {}", pass.rows, array.output_name);
    }
    const auto words = memory.read(reinterpret_cast<const std::uint32_t*>(array.address), pass.rows * output->width);
    output->words.insert(output->words.end(), words.data(), words.data() + pass.kept * output->width);
    ++output;
  }
}

Outputs Rig::play(const std::vector<ops::Op>& stages, const Schedule& schedule, Launch launch) {
  Outputs outputs;
  for (const RowArray& array : row_arrays_) {
    if (!array.output_name.empty()) outputs.push_back({array.output_name, array.row_bytes / sizeof(std::uint32_t), {}});
  }
  for (const Pass& pass : schedule.passes()) device_.reserve(program(stages, pass));

  std::map<std::pair<ops::Phase, int>, std::unique_ptr<ops::Graph>> graphs;
  for (const Pass& pass : schedule.passes()) {
    feed(pass);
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
