#include "gguf/metadata.h"

#include <gtest/gtest.h>

#include "support/fails_with.h"

namespace headway::gguf {
namespace {

TEST(Metadata, AcceptsAnyIntegerThatFits) {
  Metadata metadata;
  metadata.set<std::int8_t>("negative", -3);
  metadata.set<std::uint64_t>("large", 1ULL << 63);
  metadata.set("list", std::vector<std::uint16_t>{1, 300});
  EXPECT_EQ(metadata.get<std::int64_t>("negative"), -3);
  EXPECT_EQ(metadata.get<float>("negative"), -3.0F);
  EXPECT_EQ(metadata.get<std::uint64_t>("large"), 1ULL << 63);
  EXPECT_EQ(metadata.get_array<int>("list"), (std::vector{1, 300}));
  EXPECT_FAILS_WITH(metadata.get<unsigned>("negative"), "negative holds -3 where an unsigned 32-bit integer");
  EXPECT_FAILS_WITH(metadata.get<std::int64_t>("large"), "large holds 9223372036854775808");
  EXPECT_FAILS_WITH(metadata.get_array<std::uint8_t>("list"), "list holds 300");
}

TEST(Metadata, NamesTheKeyOfAnyOtherMismatch) {
  Metadata metadata;
  metadata.set("text", "12");
  metadata.set("float", 2.0F);
  metadata.set("flag", true);
  metadata.set("list", std::vector{1});
  EXPECT_FAILS_WITH(metadata.get<int>("absent"), "no key absent");
  EXPECT_FAILS_WITH(metadata.find<int>("text"), "text holds text");
  EXPECT_FAILS_WITH(metadata.get<int>("float"), "float holds the floating-point number 2");
  EXPECT_FAILS_WITH(metadata.get<int>("flag"), "flag holds true");
  EXPECT_FAILS_WITH(metadata.get<std::string>("float"), "where text is needed");
  EXPECT_FAILS_WITH(metadata.get<int>("list"), "list should be one value");
  EXPECT_FAILS_WITH(metadata.get_array<bool>("flag"), "flag should be an array");
}

TEST(Metadata, OptionalKeysComeAndGo) {
  Metadata metadata;
  metadata.set("key", 1);
  metadata.set("key", std::vector<std::string>{"", "b"});
  EXPECT_TRUE(metadata.is_array("key"));
  EXPECT_EQ(metadata.get_array<std::string_view>("key"), (std::vector<std::string_view>{"", "b"}));
  metadata.erase("key");
  EXPECT_EQ(metadata.find<int>("key"), std::nullopt);
}

}  // namespace
}  // namespace headway::gguf
