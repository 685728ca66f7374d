#pragma once

#include <optional>
#include <string>

#include "bench/options.h"
#include "gguf/model_file.h"

namespace headway::bench {

/// What the model's file tells a benchmark. There may be no file, if the server is someone else's.
class Subject {
 public:
  explicit Subject(const Options& options);

  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_stand_in() const;
  [[nodiscard]] std::optional<int> vocabulary_size() const;
  [[nodiscard]] std::string model_storage() const;
  [[nodiscard]] std::string table_storage() const;

  /// Empty if there is a table that the server reads from its file as it goes.
  [[nodiscard]] const std::string& why_no_cold_table() const { return why_no_cold_table_; }

  /// Drops the table from the file cache, and returns the share that stayed. Pages that a process has mapped do.
  double make_table_cold() const;

  /// For how many tokens a second the disk can supply random rows of the table, with many reads in flight.
  [[nodiscard]] double time_disk() const;

 private:
  std::optional<gguf::ModelFile> file_;
  const gguf::TensorInfo* table_ = nullptr;
  std::string why_no_cold_table_;
};

}  // namespace headway::bench
