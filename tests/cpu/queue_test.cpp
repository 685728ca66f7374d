#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "cpu/device.h"
#include "cpu/pool.h"
#include "cpu/scratch.h"
#include "support/fails_with.h"

namespace headway::cpu {
namespace {

using namespace std::chrono_literals;

TEST(Scratch, PiecesKeepTheirContentsWhileItGrows) {
  Scratch scratch;
  for (int round = 0; round < 2; ++round) {
    std::vector<std::span<char>> pieces;
    for (const size_t size : {1, 100, 3 << 20, 7, 9 << 20}) {
      pieces.emplace_back(scratch.take<char>(size), size);
      std::ranges::fill(pieces.back(), static_cast<char>(pieces.size()));
    }
    for (size_t i = 0; i < pieces.size(); ++i) {
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pieces[i].data()) % 64, 0U);
      EXPECT_EQ(std::ranges::count(pieces[i], static_cast<char>(i + 1)), std::ssize(pieces[i]));
    }
    scratch.reset();
  }
}

TEST(Pool, DoesEveryItemOnce) {
  for (const int threads : {1, 2, 7}) {
    Pool pool(threads);
    for (int count = 0; count < 300; ++count) {
      std::vector<int> visits(count);
      pool.for_each(count, [&](int item, Scratch& /*own*/) { ++visits[item]; });
      ASSERT_EQ(std::ranges::count(visits, 1), count) << threads << " threads";
    }
  }
}

TEST(Pool, SaysWhichItemsAThreadGoesOnFrom) {
  Pool pool(1);
  std::vector<bool> followed;
  pool.for_each_turn(3, [&](const Pool::Turn& turn) { followed.push_back(turn.is_followed); });
  EXPECT_EQ(followed, std::vector({true, true, false}));
}

TEST(Pool, TakesOverTheRunOfAThreadThatIsHeldUp) {
  constexpr int kItems = 40;
  Pool pool(2);
  for (const int slow : {0, kItems / 2}) {
    std::latch others_done(kItems - 1);
    std::vector<int> visits(kItems);
    pool.for_each(kItems, [&](int item, Scratch& /*own*/) {
      ++visits[item];
      item == slow ? others_done.wait() : others_done.count_down();
    });
    EXPECT_EQ(std::ranges::count(visits, 1), kItems);
  }
}

TEST(Pool, WakesEveryHelperFromSleep) {
  constexpr int kThreads = 4;
  Pool pool(kThreads);
  for (int round = 0; round < 10; ++round) {
    std::this_thread::sleep_for(2ms);
    std::latch all_here(kThreads);
    std::vector<const Scratch*> scratches(kThreads);
    pool.for_each(kThreads, [&](int item, Scratch& own) {
      scratches[item] = &own;
      all_here.arrive_and_wait();
    });
    std::ranges::sort(scratches);
    EXPECT_EQ(std::ranges::adjacent_find(scratches), scratches.end());
  }
}

TEST(Pool, PassesOnAFailureAndCarriesOn) {
  Pool pool(3);
  const auto fail_once = [](int item, Scratch& /*own*/) {
    if (item == 20) fail("item {} broke", item);
  };
  EXPECT_FAILS_WITH(pool.for_each(50, fail_once), "item 20 broke");
  EXPECT_NO_THROW(pool.for_each(20, fail_once));
}

class Queue : public testing::Test {
 protected:
  ops::Stage copy(int* to, const int* from, const ops::Flag* flag = nullptr) {
    return {{&step_, 1}, ops::Fetch{to, from, sizeof *to, flag, 1h}};
  }

  ops::Step step_{.serial = 7};
  ops::Flag flag_;
  std::vector<int> values_{42, 0, 0, 0};
  std::unique_ptr<ops::Device> device_ = open_device(2);
};

TEST_F(Queue, RunsInOrderWhileTheCallerGoesOn) {
  device_->run({copy(&values_[1], values_.data(), &flag_)});
  device_->record({copy(&values_[2], &values_[1])})->launch();
  device_->run({copy(&values_[3], &values_[2])});
  values_[0] = 5;
  device_->raise(flag_, step_.serial);
  device_->synchronize();
  EXPECT_EQ(values_, std::vector({5, 5, 5, 5}));
}

TEST_F(Queue, ClosesWhileAFetchWaits) {
  device_->run({copy(&values_[1], values_.data(), &flag_), copy(&values_[2], values_.data())});
  device_->run({copy(&values_[3], values_.data())});
  device_.reset();
  EXPECT_EQ(values_, std::vector({42, 0, 0, 0}));
}

TEST_F(Queue, AFailureEndsWaitsAndAllLaterWork) {
  // No address space holds this stage's working memory.
  constexpr int kHuge = 1 << 28;
  device_->run({{{&step_, kHuge, ops::Phase::prefill}, ops::ProjectAdd{.weights = {.rows = kHuge}}}});
  EXPECT_EQ(device_->await(flag_, step_.serial, 1h), ops::Wait::aborted);
  EXPECT_THROW(device_->check(), Error);
  device_->run({copy(&values_[1], values_.data())});
  EXPECT_THROW(device_->synchronize(), Error);
  EXPECT_EQ(values_[1], 0);
}

TEST_F(Queue, BuffersAreZeroedAndAligned) {
  for (const size_t bytes : {0, 1000, 3 << 20}) {
    const ops::Buffer buffer = device_->allocate(bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.get()) % 256, 0U);
    EXPECT_EQ(static_cast<size_t>(std::count(buffer.get(), buffer.get() + bytes + 256, std::byte{0})), bytes + 256);
  }
}

TEST(OpenDevice, NeedsAThread) { EXPECT_FAILS_WITH(open_device(0), "at least one thread"); }

}  // namespace
}  // namespace headway::cpu
