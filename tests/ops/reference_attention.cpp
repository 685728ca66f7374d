#include <algorithm>
#include <cmath>

#include "quant/half.h"
#include "reference.h"
#include "reference_cache.h"
#include "reference_math.h"
#include "reference_pages.h"
#include "tolerances.h"

namespace headway::op_test::reference {
namespace {

using ops::kIndexerBlock;
using ops::kIndexerHead;

void rotate(const Memory& host, const ops::Rope& rope, int position, std::span<double> head) {
  const float* frequencies = host.initial(rope.frequencies);
  for (int i = 0; i < rope.pairs; ++i) {
    const double angle = static_cast<float>(position) * frequencies[i];
    double& u = head[rope.adjacent ? 2 * i : i];
    double& v = head[rope.adjacent ? 2 * i + 1 : i + rope.pairs];
    const double turned = u * std::cos(angle) - v * std::sin(angle);
    v = v * std::cos(angle) + u * std::sin(angle);
    u = turned;
  }
}

void round_to_half(std::span<double> values) {
  for (double& value : values) value = quant::half_to_float(quant::float_to_half(static_cast<float>(value)));
}

/// What rows see of a cache once they are in it. `prepare(head, position)` is applied to those that are `added`.
template <class Prepare>
Table gather_cache(const Memory& host, const ops::Attention& op, const ops::Cache& cache, const float* added, int rows,
                   int origin, const Prepare& prepare) {
  const size_t size = op.head_size;
  const ops::Pages pages = on_host(host, op.pages);
  const int begin = earliest_seen(op.window, origin);
  const CacheCopy stored(host, op, cache);
  Table all(static_cast<size_t>(op.kv_heads) * (origin + rows - begin), size);
  size_t next = 0;
  for (size_t head = 0; head < static_cast<size_t>(op.kv_heads); ++head) {
    for (int position = begin; position < origin + rows; ++position) {
      const auto entry = all[next++];
      if (position < origin || added == nullptr) {
        const size_t offset = (head * pages.positions() + pages.place(0, position)) * size;
        for (size_t i = 0; i < size; ++i) entry[i] = stored[offset + i];
        continue;
      }
      const size_t row = position - origin;
      std::copy_n(host.initial(added) + (row * op.kv_heads + head) * size, size, entry.begin());
      prepare(entry, position);
      change_axes(cache, entry);
      if (cache.format == quant::Format::f16) round_to_half(entry);
    }
  }
  return all;
}

std::vector<int> visible_positions(const Memory& host, const ops::Attention& op, int row, int position) {
  std::vector<int> visible;
  int tail = earliest_seen(op.window, position);
  if (const int32_t* blocks = host.initial(op.blocks)) {
    const int full = (position + 1) / kIndexerBlock;
    for (int i = 0; i < std::min(op.keep, full); ++i) {
      for (int j = 0; j < kIndexerBlock; ++j) visible.push_back(blocks[row * op.keep + i] * kIndexerBlock + j);
    }
    tail = full * kIndexerBlock;
  }
  for (int seen = tail; seen <= position; ++seen) visible.push_back(seen);
  return visible;
}

Table gather_block_keys(const Memory& host, const ops::SelectBlocks& op, int rows, int origin) {
  const Table keys(host.initial(op.keys), rows, kIndexerHead);
  Table block_keys((origin + rows) / kIndexerBlock, kIndexerHead);
  const size_t stored = origin / kIndexerBlock;
  const ops::Pages pages = on_host(host, op.pages);
  for (size_t block = 0; block < stored; ++block) {
    const size_t place = pages.place(0, static_cast<int>(block) * kIndexerBlock) / kIndexerBlock;
    const ops::Half* key = host.initial(op.block_keys) + place * kIndexerHead;
    std::transform(key, key + kIndexerHead, block_keys[block].begin(), quant::half_to_float);
  }
  for (size_t block = stored; block < block_keys.rows; ++block) {
    const int position = static_cast<int>(block) * kIndexerBlock;
    const auto key = block_keys[block];
    for (int i = 0; i < kIndexerBlock; ++i) add_scaled(key, 1.0 / kIndexerBlock, keys[position - origin + i]);
    normalize(host, op.key_norm, key);
    rotate(host, op.rope, position, key);
    round_to_half(key);
  }
  return block_keys;
}

}  // namespace

Attended compute(const Memory& host, const ops::Attention& op, int rows, int origin) {
  const size_t size = op.head_size;
  const int begin = earliest_seen(op.window, origin);
  const auto prepare_key = [&](std::span<double> key, int position) {
    normalize(host, op.key_norm, key);
    rotate(host, op.rope, position, key);
  };
  const auto prepare_value = [&](std::span<double> value, int /*position*/) {
    const double divisor = op.norm_values ? std::sqrt(dot(value, value) / op.head_size + op.key_norm.epsilon) : 1;
    for (double& x : value) x /= divisor;
  };
  Attended result{Table(rows, op.heads * size),
                  gather_cache(host, op, op.key_cache, op.keys, rows, origin, prepare_key),
                  gather_cache(host, op, op.value_cache, op.values, rows, origin, prepare_value)};

  Table queries(host.initial(op.queries), static_cast<size_t>(rows) * op.heads, op.gated ? 2 * size : size);
  for (int row = 0; row < rows; ++row) {
    const std::vector<int> visible = visible_positions(host, op, row, origin + row);
    for (int head = 0; head < op.heads; ++head) {
      const auto query = queries[row * op.heads + head].first(size);
      const auto gate = queries[row * op.heads + head].last(size);
      const auto out = result.out[row].subspan(head * size, size);
      const int first = head / (op.heads / op.kv_heads) * (origin + rows - begin) - begin;
      normalize(host, op.query_norm, query);
      rotate(host, op.rope, origin + row, query);
      change_axes(op.key_cache, query);
      double total = 0;
      for (const int position : visible) {
        const double weight = std::exp(op.scale * dot(query, result.keys[first + position]));
        add_scaled(out, weight, result.values[first + position]);
        total += weight;
      }
      change_axes(op.value_cache, out);
      for (size_t i = 0; i < size; ++i) out[i] *= (op.gated ? sigmoid(gate[i]) : 1) / total;
    }
  }
  return result;
}

Scored compute(const Memory& host, const ops::SelectBlocks& op, int rows, int origin) {
  Scored result{{}, gather_block_keys(host, op, rows, origin)};
  std::vector<double> key_lengths(result.block_keys.rows);
  for (size_t block = 0; block < key_lengths.size(); ++block) key_lengths[block] = length(result.block_keys[block]);

  Table queries(host.initial(op.queries), static_cast<size_t>(rows) * op.heads, kIndexerHead);
  for (int row = 0; row < rows; ++row) {
    std::vector<Score>& scores = result.scores.emplace_back((origin + row + 1) / kIndexerBlock);
    for (int head = 0; head < op.heads; ++head) {
      const auto query = queries[row * op.heads + head];
      normalize(host, op.query_norm, query);
      rotate(host, op.rope, origin + row, query);
      const double slack = tolerance::kIndexerDot * length(query);
      for (size_t block = 0; block < scores.size(); ++block) {
        const double match = dot(query, result.block_keys[block]);
        scores[block].least += std::max(0.0, match - slack * key_lengths[block]);
        scores[block].exact += std::max(0.0, match);
        scores[block].most += std::max(0.0, match + slack * key_lengths[block]);
      }
    }
  }
  return result;
}

}  // namespace headway::op_test::reference
