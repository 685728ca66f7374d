// A disk or a device that does not answer, as a client sees it. Advice stands in for the page fault, which no test can
// hold up. A card's step then spins for its rows, for less than a second. Only the CPU's kernels can be made to hang.

#include <thread>

#include "bench/client.h"
#include "faults/modes.h"
#include "faults/sabotage.h"
#include "server/server.h"
#include "support/fails_with.h"

namespace headway::faults {
namespace {

constexpr std::chrono::milliseconds kPatience{300};

engine::Options impatient(const Setting& setting) {
  engine::Options options = options_for(setting, 1);
  options.read_patience = kPatience;
  return options;
}

engine::Options impatient_with_passes(Mode mode) {
  engine::Options options = options_for({support::Backend::cpu, mode}, 1);
  options.pass_patience = std::chrono::seconds(1);
  return options;
}

class Served {
 public:
  explicit Served(const engine::Options& options) : engine_(file_, options) { server_.serve(model_); }

  /// Hangs a call after each of these counts.
  void expect_errors_until_it_returns(Call call, std::initializer_list<int> counts, const std::string& cause) const {
    const std::vector<Token> expected = complete();
    for (const int spared : counts) {
      {
        const Sabotage sabotage({call}, Effect::hang, spared);
        auto other = std::async(std::launch::async, [&] { return complete(); });  // one of the two is queued
        EXPECT_FAILS_WITH(complete(), cause);
        EXPECT_FAILS_WITH(other.get(), cause);
        EXPECT_FAILS_WITH(client_.get("/health"), "");
      }
      while (engine_.fault()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      EXPECT_EQ(client_.get("/health"), R"({"status":"ok"})");
      EXPECT_EQ(complete(), expected);
    }
  }

 private:
  [[nodiscard]] std::vector<Token> complete() const {
    const bench::Request request{engine::random_tokens(5, 1), 40, 0, R"({"cache_prompt": false})"};
    return client_.complete({&request, 1}).front().tokens;
  }

  const gguf::ModelFile& file_ = engine::random_model("tiny");
  const chat::Translator translator_{file_.metadata(), {}};
  engine::Engine engine_;
  const server::ServedModel model_{{"tiny"}, file_, translator_, engine_};
  server::Server server_{{.port = 0}, 1};
  const bench::Client client_{server_.url()};
};

using HungRead = SettingTest;
HEADWAY_IN_EACH_SETTING(HungRead);

TEST_P(HungRead, EndsOpenRequestsAndShowsInHealthUntilItReturns) {
  const Served served(impatient(GetParam()));
  served.expect_errors_until_it_returns(Call::advise, {0, 150}, "a read of the PLE table hangs");  // a prompt, a step
}

TEST(HungKernel, EndsOpenRequestsAndShowsInHealthUntilItReturns) {
  const Served served(impatient_with_passes(Mode::drafts));
  served.expect_errors_until_it_returns(Call::kernel, {0, 5}, "the device or a read of the model hangs;");
}

TEST(HungKernel, IsNotWhatALongRequestIsTakenFor) {
  engine::Engine engine(engine::random_model("tiny"), impatient_with_passes(Mode::plain));
  engine::Collector slow([&](size_t /*count*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
    return !engine.fault();
  });
  const auto ticket = engine.submit(engine::plain_request(5, 30, 1), slow);
  EXPECT_EQ(slow.wait().tokens.size(), 30);
}

using HungStager = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(HungStager);

TEST_P(HungStager, DoesNotLeaveTheDeviceWaiting) {
  for (const Mode mode : {Mode::overlap, Mode::drafts}) {
    set_row_patience(kPatience);
    engine::Engine engine(engine::random_model("tiny"), options_for({backend(), mode}, 1));
    set_row_patience(ops::Fetch().patience);
    const engine::Request request = engine::plain_request(5, 40, 1);
    engine::Answer expected = ask(engine, request);

    std::optional<Sabotage> sabotage(std::in_place, std::set{Call::advise}, Effect::hang, 150);
    const engine::Answer cut = ask(engine, request);
    EXPECT_EQ(cut.outcome.error, "a step did not get its PLE rows, experts or token masks in time");
    await_idle_device();
    sabotage.reset();
    EXPECT_EQ(ask(engine, request).tokens, expected.tokens);
    ASSERT_FALSE(cut.tokens.empty());
    expected.tokens.resize(cut.tokens.size());
    EXPECT_EQ(cut.tokens, expected.tokens);
  }
}

}  // namespace
}  // namespace headway::faults
