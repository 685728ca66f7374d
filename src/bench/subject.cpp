#include "bench/subject.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "base/parallel.h"
#include "models/ple_table.h"
#include "os/storage.h"
#include "tables/table.h"

namespace headway::bench {
namespace {

bool is_lazy(const gguf::TensorInfo& table, models::LazyMode mode) {
  return models::PleTable(table, models::LoadMode::mmap, mode).file_bytes() == 0;
}

/// Flash Next reads a row for each head of its hash, and Gemma the token's own.
size_t rows_per_token(const gguf::Metadata& metadata) {
  const std::string heads = metadata.get<std::string>("general.architecture") + ".ple.head_vocab_sizes";
  return metadata.contains(heads) ? metadata.get_array<std::uint64_t>(heads).size() : 1;
}

}  // namespace

Subject::Subject(const Options& options) {
  if (options.model.empty()) {
    why_no_cold_table_ = "no model file was given";
    return;
  }
  table_ = file_.emplace(options.model).find("per_layer_token_embd.weight");
  if (table_ == nullptr) {
    why_no_cold_table_ = "the model has no PLE table";
  } else if (options.url.empty() && !is_lazy(*table_, options.engine.lazy_mode)) {
    why_no_cold_table_ = "the table is loaded with the model; --lazy-mode on leaves it in its file";
  }
}

std::string Subject::name() const { return file_ ? file_->path().filename().string() : ""; }

bool Subject::is_stand_in() const {
  return file_ && file_->metadata().find<std::string_view>("general.name").value_or("").ends_with(" (stand-in)");
}

std::optional<int> Subject::vocabulary_size() const {
  if (!file_) return std::nullopt;
  return file_->metadata().get_array<std::string_view>("tokenizer.ggml.tokens").size();
}

std::string Subject::model_storage() const { return file_ ? os::describe_storage(file_->path()) : ""; }

std::string Subject::table_storage() const {
  return table_ != nullptr ? os::describe_storage(table_->file->path()) : "";
}

double Subject::make_table_cold() const {
  table_->file->drop_from_cache(table_->offset, table_->bytes);
  return os::cached_share(*table_->file, table_->offset, table_->bytes);
}

double Subject::time_disk() const {
  constexpr int kReaders = 8;
  constexpr size_t kMostRowsEach = 4096;
  constexpr size_t kSparseness = 64;  // so that few reads find their page in the cache
  const size_t row_bytes = quant::bytes_for(table_->format(), table_->shape.front());
  const size_t rows_each =
      std::clamp<size_t>(table_->bytes / (row_bytes + os::page_size()) / kSparseness / kReaders, 1, kMostRowsEach);

  table_->file->drop_from_cache(table_->offset, table_->bytes);
  const tables::Table table(*table_->file, table_->offset, table_->bytes, row_bytes, /*prefetch=*/true);
  // Other rows each time, since a cache below the system's may hold the last ones.
  std::mt19937 random(std::random_device{}());
  std::vector<std::int32_t> rows(kReaders * rows_each);
  std::ranges::generate(rows, [&] { return static_cast<std::int32_t>(random() % table.rows()); });
  std::vector<std::byte> read(rows.size() * row_bytes);

  const auto start = std::chrono::steady_clock::now();
  parallel_for(kReaders, kReaders, [&](size_t reader) {
    table.gather(std::span(rows).subspan(reader * rows_each, rows_each), &read[reader * rows_each * row_bytes]);
  });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return static_cast<double>(rows.size()) / static_cast<double>(rows_per_token(file_->metadata())) / taken.count();
}

}  // namespace headway::bench
