#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "memory.h"
#include "ops/device.h"
#include "random.h"
#include "schedule.h"

namespace headway::op_test {

/// What an op wrote to one array, for every row that was kept.
struct Output {
  std::string name;
  size_t width = 0;
  std::vector<std::uint32_t> words;  // [rows][width]
};

using Outputs = std::vector<Output>;

enum class Launch : std::uint8_t {
  direct,
  recorded,       // one graph serves all the passes of a size
  stage_by_stage  // the queue is empty when each stage starts
};

/// The operands of one case: a sequence of `rows` rows from position `origin` on, which can be fed to ops in any way.
/// State has room for `sequences` of them. Each after the first gets the rows of floats in an order of its own.
class Rig {
 public:
  Rig(ops::Device& device, int rows, int origin = 0, int sequences = 1);

  /// An array with `values.size() / rows` values for each row. A pass finds its own rows at the start.
  template <class T>
  T* input(const std::vector<T>& values) {
    T* address = memory.place(values);
    add_row_array(address, values.size() * sizeof(T) / rows, std::is_same_v<T, float>, "");
    return address;
  }

  /// An input that is read back after each pass.
  float* updated(const std::string& name, const std::vector<float>& values);

  /// An array for each row that is poisoned before each pass and read back after it.
  template <class T = float>
  T* output(const std::string& name, size_t width) {
    T* address = memory.poisoned<T>(rows * width);
    add_row_array(address, width * sizeof(T), false, name);
    return address;
  }

  /// Marks an array as one that lasts from pass to pass.
  template <class T>
  T* state(T* address) {
    states_.push_back(address);
    return address;
  }

  void reset_states();

  /// The outputs, in the order in which they were made. Throws if the device fails or writes out of bounds.
  Outputs play(const std::vector<ops::Op>& stages, const Schedule& schedule, Launch launch = Launch::direct,
               int sequence = 0);

  /// Decodes all sequences in steps that some of them share, in any order and at any distance from each other.
  std::vector<Outputs> play_together(const std::vector<ops::Op>& stages, int part_rows);

  const int rows;
  const int origin;
  const int sequences;
  Memory memory;
  Random random;

 private:
  struct RowArray {
    std::byte* address;
    size_t row_bytes;
    bool may_be_wrong;  // whether any row's values are valid for any other row
    std::string output_name;
  };

  struct Member {
    int sequence;
    Pass pass;
  };

  void add_row_array(void* address, size_t row_bytes, bool may_be_wrong, const std::string& output_name);
  [[nodiscard]] Outputs empty_outputs() const;
  [[nodiscard]] ops::Program program(const std::vector<ops::Op>& stages, const Pass& pass, int parts = 1) const;
  void feed(std::span<const Member> members);
  void collect(const Pass& pass, Outputs& outputs, int part = 0, int parts = 1) const;

  ops::Device& device_;
  ops::Step* step_;
  std::vector<RowArray> row_arrays_;
  std::vector<void*> states_;
};

}  // namespace headway::op_test
