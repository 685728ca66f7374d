#include "experts/cache.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace headway::experts {
namespace {

/// Past this many slots to fill, the bus is what limits a step, and the host's share gains nothing.
constexpr int kMostUnfilled = 64;

/// Of the uses by which an expert keeps its slot. Going by the last use alone misses more often.
constexpr int kHalfLifeSteps = 16;

/// A ticket that `filled` never reaches, so that the slot is never given to an expert.
constexpr std::uint64_t kClosed = UINT64_MAX;

/// The positions that a head with dense attention sees while its cache is on the host. Reading a long context across
/// the bus would take longer than a step.
constexpr int kCrampedWindow = 4096;

bool host_can_multiply(const ops::Experts& op) {
  const bool is_normed_by_heads = op.input.norm.weight != nullptr && op.input.norm.group != op.input.width;
  return op.input.gate == nullptr && !is_normed_by_heads && !quant::is_float(op.gate.first.format) &&
         !quant::is_float(op.up.first.format);
}

bool is_staged(const ops::Experts& op, const Reach& reach) {
  return std::ranges::any_of(std::array{op.gate, op.up, op.down},
                             [&](const ops::ExpertMatrices& each) { return reach(each.first.data) == nullptr; });
}

std::pair<ops::LoadExperts, ops::Experts> bind_to(ops::LoadExperts load, ops::Experts op) {
  load.logits = op.logits;
  load.share.input = op.input;
  int matrix = 0;
  for (ops::ExpertMatrices* matrices : {&op.gate, &op.up, &op.down}) {
    matrices->first.data = load.arena + load.extent(matrix++, 0).start;
    matrices->stride = ops::kPlaceBytes;
  }
  op.places = load.ledger->places;
  op.host_rows = load.ledger->host_rows;
  if (load.share.most_rows > 0) op.host_sums = load.share.sums;
  op.arrival = &load.ledger->arrival;
  return {load, op};
}

/// Those besides routed experts, for the kinds of op that a cramped head has.
std::vector<ops::Matrix*> matrices_of(ops::Op& op) {
  if (auto* mix = std::get_if<ops::Mix>(&op)) return {&mix->down, &mix->up, &mix->inject};
  if (auto* add = std::get_if<ops::ProjectAdd>(&op)) return {&add->weights};
  if (auto* routed = std::get_if<ops::Experts>(&op)) return {&routed->shared_down};
  std::vector<ops::Matrix*> matrices;
  if (auto* project = std::get_if<ops::Project>(&op)) {
    for (ops::Projection& each : project->projections) matrices.push_back(&each.weights);
  }
  return matrices;
}

}  // namespace

Cache::Cache(ops::Device& device, Layout layout)
    : device_(device), layout_(std::move(layout)), arena_(device.allocate(layout_.bytes())) {
  // Before the experts are pinned, which may leave little that can be.
  if (layout_.lent_bytes() > 0) head_memory_on_host_ = device_.allocate_shared(layout_.lent_bytes());
}

void Cache::open(std::span<const ops::Experts> layers, const Reach& reach, const HostOptions& options) {
  options_ = options;
  if (layout_.lends_heads_pool() && is_staged(layers.back(), reach))
    heads_refuge_ = device_.allocate_shared(pool_bytes(layout_.heads_refuge()));
  book_overlap();
  for (const ops::Experts& op : layers) {
    ops::LoadExperts& load = loads_.emplace_back(load_for(static_cast<int>(loads_.size()), op));
    for (ops::ExpertMatrices& source : load.sources) source.first.data = reach(source.first.data);
    load.is_staged = is_staged(op, reach);
    load.share = share_for(op, load.is_staged);
    load.half_life = kHalfLifeSteps * static_cast<int>(layers.size());
  }
  if (staged_layers() == 0 && !shares_misses()) return;

  open_desk(layers.front().input.width);
  host_loads_ = loads_;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    std::ranges::copy(std::array{layers[layer].gate, layers[layer].up, layers[layer].down}, host_loads_[layer].sources);
  }
  hire_crew();
}

ops::ExpertBooks Cache::books_at(std::byte* start) const {
  const Layout::Offsets& offsets = layout_.offsets();
  const auto part = [&](size_t offset) { return start + (offset - offsets.homes); };
  return {reinterpret_cast<std::int32_t*>(start), reinterpret_cast<std::int32_t*>(part(offsets.owners)),
          reinterpret_cast<std::uint64_t*>(part(offsets.standings)),
          reinterpret_cast<std::uint64_t*>(part(offsets.tickets))};
}

/// Empties the slots that overlap, and leaves only the tenant's open, and those of a head that has a refuge.
void Cache::book_overlap() {
  if (!layout_.has_overlap()) return;
  const Layout::Offsets& offsets = layout_.offsets();
  std::vector<std::byte> copy(offsets.leans - offsets.homes);
  device_.download(copy, at<std::byte>(offsets.homes));
  const ops::ExpertBooks books = books_at(copy.data());
  for (const Tenant side : {Tenant::head, Tenant::model}) {
    for (const int slot : layout_.overlap(side)) {
      books.release(slot);
      books.tickets[slot] = side == tenant_ || (side == Tenant::head && heads_refuge_) ? 0 : kClosed;
    }
  }
  device_.upload(at<std::byte>(offsets.homes), copy);
}

ops::LoadExperts Cache::load_for(int layer, const ops::Experts& op) const {
  const Layout::Offsets& offsets = layout_.offsets();
  return {.count = op.count,
          .used = op.used,
          .layer = layer,
          .sources = {op.gate, op.up, op.down},
          .row_bytes = {op.gate.first.row_bytes(), op.up.first.row_bytes(), op.down.first.row_bytes()},
          .arena = arena_.get(),
          .books = books_at(at<std::byte>(offsets.homes)),
          .pool = layout_.pools()[layout_.pool_of(op)].slots,
          .spares = {layout_.spare(layer, /*streams=*/false), layout_.spare(layer, /*streams=*/true)},
          .ledger = at<ops::ExpertLedger>(offsets.ledger)};
}

ops::HostShare Cache::share_for(const ops::Experts& op, bool is_staged) const {
  if (!host_can_multiply(op)) return {};
  const size_t pool = layout_.pool_of(op);
  int most = op.gate.first.rows;
  if (options_.share) {
    const auto widening = static_cast<double>(op.gate.first.bytes() + op.up.first.bytes());
    const double rows = *options_.share * (1 + static_cast<double>(op.down.first.bytes()) / widening) * most;
    most = std::min(most, static_cast<int>(std::lround(rows / ops::kHostRowUnit)) * ops::kHostRowUnit);
  }
  // Staging a row costs the host about as much as multiplying it, so then it may as well take all.
  return {.input = op.input,
          .least_rows = options_.share || is_staged ? most : ops::kHostRowUnit,
          .most_rows = most,
          .leans = at<std::int32_t>(layout_.offsets().leans) + pool * ops::HostShare::kLeans,
          .most_unfilled = std::min(kMostUnfilled, layout_.pools()[pool].slack),
          .sums = at<float>(layout_.offsets().host_sums)};
}

void Cache::open_desk(int width) {
  const auto take = [&](size_t bytes) { return desk_memory_.emplace_back(device_.allocate_shared(bytes)).get(); };
  const ops::ExpertDesk desk{
      .call = reinterpret_cast<ops::ExpertCall*>(take(sizeof(ops::ExpertCall))),
      .inputs = reinterpret_cast<float*>(take(sizeof(float) * ops::kMaxStepRows * width)),
      .sums = reinterpret_cast<float*>(take(layout_.host_sum_bytes())),
      .staging = staged_layers() > 0 ? take(layout_.largest_slot_bytes() * 2 * ops::kStagedExperts) : nullptr};
  for (ops::LoadExperts& load : loads_) load.desk = desk;
}

void Cache::hire_crew() {
  crew_ = std::make_unique<Crew>(device_, host_loads_, options_.threads, options_.may_be_on_disk);
}

std::pair<ops::LoadExperts, ops::Experts> Cache::bind(int layer, const ops::Experts& op) const {
  return bind_to(loads_.at(layer), op);
}

std::vector<ops::Op> Cache::bind_cramped(ops::Op op) const {
  for (ops::Matrix* matrix : matrices_of(op)) matrix->data = while_cramped(matrix->data);
  if (auto* select = std::get_if<ops::SelectBlocks>(&op)) select->block_keys = while_cramped(select->block_keys);
  auto* attend = std::get_if<ops::Attention>(&op);
  if (attend != nullptr && while_cramped(attend->key_cache.codes) != attend->key_cache.codes) {
    for (ops::Cache* cache : {&attend->key_cache, &attend->value_cache})
      *cache = {cache->format, while_cramped(cache->codes), while_cramped(cache->scales)};
    if (attend->blocks == nullptr) attend->window = kCrampedWindow;
  }
  auto* routed = std::get_if<ops::Experts>(&op);
  if (routed == nullptr) return {op};
  ops::LoadExperts load = loads_.back();
  if (heads_refuge_) {
    load.arena = heads_refuge_.get();
    load.pool = layout_.heads_refuge();
    load.share = {};  // the crew would fill slots on the device
  } else if (layout_.lends_heads_pool()) {
    const auto& [gate, up, down] = load.sources;
    std::tie(routed->gate, routed->up, routed->down) = std::tie(gate, up, down);
    return {op};
  }
  const auto [bound_load, cached] = bind_to(load, *routed);
  return {bound_load, cached};
}

int Cache::staged_layers() const {
  return static_cast<int>(std::ranges::count_if(loads_, &ops::LoadExperts::is_staged));
}

bool Cache::shares_misses() const {
  return std::ranges::any_of(loads_, [](const ops::LoadExperts& load) { return load.share.most_rows > 0; });
}

std::uint64_t Cache::host_multiplied_bytes() const {
  const std::lock_guard lock(mutex_);
  return multiplied_before_ + (crew_ ? crew_->multiplied_bytes() : 0);
}

void Cache::set_busy(bool is_busy) {
  if (crew_) crew_->set_on_duty(is_busy);
}

void Cache::drain() {
  if (crew_) crew_->drain();
}

void Cache::let_to(Tenant tenant) {
  if (!layout_.has_overlap() || tenant == tenant_) return;
  drain();  // a late fill would land in the new tenant's memory
  if (head_memory_on_host_) {
    std::byte* from = lent_memory();
    std::byte* to = head_memory_on_host_.get();
    if (tenant == Tenant::head) std::swap(from, to);
    device_.run({{{}, ops::Fetch{to, from, layout_.lent_bytes()}}});
    device_.synchronize();
  }
  tenant_ = tenant;
  book_overlap();
}

void Cache::clear() {
  std::unique_lock lock(mutex_);
  if (std::unique_ptr<Crew> old = std::move(crew_)) {
    multiplied_before_ += old->multiplied_bytes();
    lock.unlock();
    old.reset();  // it may still be answering a step that gave up
    lock.lock();
    *host_loads_.front().desk.call = {};
    hire_crew();
  }
  const size_t books = layout_.offsets().ledger;
  device_.upload(arena_.get() + books, std::vector<std::byte>(layout_.bytes() - books));
  book_overlap();
}

}  // namespace headway::experts
