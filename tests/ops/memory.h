#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "ops/device.h"

namespace headway::op_test {

/// A NaN as a float or a half, and -1 as an integer.
inline constexpr std::byte kPoison{0xff};

/// The poison on each side of an array. The size leaves arrays aligned to 16 bytes only, which is all that ops may ask.
inline constexpr size_t kGuardBytes = 256 + 16;

bool is_poison(std::span<const std::byte> bytes);

/// The device arrays of one case. Each has guards round it, and a copy on the host of what it held at first.
class Memory {
 public:
  explicit Memory(ops::Device& device) : device_(device) {}

  template <class T>
  T* place(const std::vector<T>& values) {
    return reinterpret_cast<T*>(place_bytes(std::as_bytes(std::span(values))));
  }

  template <class T>
  T* poisoned(size_t count) {
    return reinterpret_cast<T*>(place(std::vector(count * sizeof(T), kPoison)));
  }

  /// The host's copy of what `address` held at first, or null for null.
  template <class T>
  [[nodiscard]] const T* initial(const T* address) const {
    return reinterpret_cast<const T*>(initial_bytes(reinterpret_cast<const std::byte*>(address)));
  }

  template <class T>
  [[nodiscard]] std::vector<T> read(const T* address, size_t count) const {
    std::vector<T> values(count);
    device_.download(std::as_writable_bytes(std::span(values)), address);
    return values;
  }

  template <class T>
  void write(T* address, const T& value) {
    device_.upload(address, std::as_bytes(std::span(&value, 1)));
  }

  /// Gives the array that begins at `address` its first contents again.
  void restore(void* address);

  /// Throws if something has written to a guard.
  void check_guards() const;

 private:
  struct Array {
    ops::Buffer buffer;
    std::vector<std::byte> initial;
  };

  std::byte* place_bytes(std::span<const std::byte> bytes);
  [[nodiscard]] const std::byte* initial_bytes(const std::byte* address) const;

  ops::Device& device_;
  std::map<const std::byte*, Array> arrays_;
};

}  // namespace headway::op_test
