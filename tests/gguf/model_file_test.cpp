#include "gguf/model_file.h"

#include <gtest/gtest.h>

#include <random>

#include "gguf/writer.h"
#include "support/fails_with.h"
#include "support/temp_folder.h"

namespace headway::gguf {
namespace {

namespace fs = std::filesystem;
using quant::Format;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

template <class... Fields>
std::string encoded(const Fields&... fields) {
  std::string bytes;
  (append(bytes, fields), ...);
  return bytes;
}

std::string start(U64 tensors, U64 keys) { return "GGUF" + encoded(U32{3}, tensors, keys); }

std::string vector_entry(std::string_view name, U64 length, U32 type, U64 offset) {
  return encoded(name, U32{1}, length, type, offset);
}

std::string contents(const TensorInfo& tensor) {
  std::string bytes(tensor.bytes, 0);
  tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

class Files : public testing::Test {
 protected:
  /// Each tensor's bytes are the first letter of its name.
  fs::path write(std::string_view name, const Metadata& metadata, const std::vector<NewTensor>& tensors) {
    fs::remove(folder / name);
    Writer writer(folder / name, metadata, tensors);
    for (size_t i = 0; i < tensors.size(); ++i) {
      writer.write(i, 0, std::vector(tensors[i].bytes(), std::byte(tensors[i].name[0])));
    }
    writer.finish();
    EXPECT_EQ(fs::file_size(folder / name), writer.size());
    return folder / name;
  }

  fs::path write_sample(Metadata metadata = {}) {
    metadata.set("name", "sample");
    metadata.set("epsilon", 0.25F);
    metadata.set("words", std::vector<std::string>{"a", "", std::string("b\0c", 3)});
    metadata.set("none", std::vector<int>{});
    return write("sample.gguf", metadata, {{"a", {32, 3}, Format::q8_0}, {"b", {8}, Format::f32}});
  }

  ModelFile open_bytes(const std::string& bytes) { return ModelFile(folder.write("raw.gguf", bytes)); }

  support::TempFolder folder;
};

TEST_F(Files, WhatIsWrittenIsRead) {
  Metadata metadata;
  metadata.set("general.alignment", 256U);
  const ModelFile model(write_sample(metadata));
  EXPECT_EQ(model.metadata().get<std::string>("name"), "sample");
  EXPECT_EQ(model.metadata().get<float>("epsilon"), 0.25F);
  EXPECT_EQ(model.metadata().get_array<std::string>("words").at(2), std::string("b\0c", 3));
  EXPECT_TRUE(model.metadata().get_array<int>("none").empty());
  EXPECT_EQ(model.find("a")->shape, (std::vector<std::int64_t>{32, 3}));
  EXPECT_EQ(model.find("a")->format(), Format::q8_0);
  EXPECT_EQ(contents(*model.find("a")), std::string(102, 'a'));
  EXPECT_EQ(contents(*model.find("b")), std::string(32, 'b'));
  EXPECT_EQ(model.find("b")->offset % 256, 0);
  EXPECT_EQ(model.find("c"), nullptr);
  EXPECT_EQ(model.total_bytes(), 134);
  EXPECT_EQ(model.total_parameters(), 104);
}

TEST_F(Files, WriterRefusesWhatDoesNotFit) {
  EXPECT_FAILS_WITH(write("x.gguf", {}, {{"a", {160, 8}, Format::q4_k}}), "rows of 160 values, which Q4_K");
  EXPECT_TRUE(fs::is_empty(folder.path()));
  const Writer writer(folder / "x.gguf", {}, std::vector<NewTensor>{{"a", {2}}});
  EXPECT_FAILS_WITH(writer.write(0, 5, std::vector<std::byte>(4)), "do not fit");
}

TEST_F(Files, AnUnsupportedTypeFailsOnlyWhenAskedFor) {
  const ModelFile model =
      open_bytes(start(2, 0) + vector_entry("a", 256, 34, 0) + vector_entry("b", 7, 999, 128) + std::string(200, 0));
  EXPECT_EQ(model.find("a")->bytes, 54);
  EXPECT_FAILS_WITH(model.find("a")->format(), "tensor a is stored as TQ1_0");
  EXPECT_FAILS_WITH(model.find("b")->format(), "tensor b is stored as type 999");
}

TEST_F(Files, EachFaultIsNamed) {
  const std::string data(256, 0);
  const std::string flag = encoded("k", U32{7}, true);
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {"", "raw.gguf: the file is empty"},
      {"<!DOCTYPE html>", "not a GGUF file"},
      {"GGUF" + encoded(U32{1}), "version 1"},
      {"GGUF" + encoded(U32{3} << 24), "big-endian"},
      {start(~U64{0}, 0), "18446744073709551615 tensors"},
      {start(0, U64{1} << 40), "1099511627776 keys"},
      {start(0, 1) + encoded(U64{1} << 62), "bytes in a name"},
      {start(0, 1) + encoded("\x1b[2J"), R"(invalid name "\x1b[2J")"},
      {start(0, 1) + encoded("k", U32{13}), "k has the unknown value type 13"},
      {start(0, 1) + encoded("k", U32{8}, ~U64{0}), "ends inside its header"},
      {start(0, 1) + encoded("k", U32{9}, U32{9}), "arrays within an array"},
      {start(0, 1) + encoded("k", U32{9}, U32{10}, U64{1} << 61), "elements in k"},
      {start(0, 2) + flag + flag, "k appears twice"},
      {start(0, 1) + encoded("general.alignment", U32{4}, U32{0}), "not a power of two"},
      {start(0, 1) + encoded("split.count", U32{8}, "2"), "split.count holds text"},
      {start(1, 0) + encoded("a", U32{5}), "5 dimensions in tensor a"},
      {start(1, 0) + vector_entry("a", 0, 0, 0), "impossible dimension 0"},
      {start(1, 0) + encoded("a", U32{2}, U64{1} << 32, U64{1} << 32), "impossible dimension 4294967296"},
      {start(1, 0) + vector_entry("a", 160, 12, 0), "rows of 160 values, but Q4_K has blocks of 256"},
      {start(1, 0) + vector_entry("a", 1, 0, 4) + data, "impossible offset 4"},
      {start(1, 0) + vector_entry("a", 1, 0, -U64{64}) + data, "impossible offset"},
      {start(1, 0) + vector_entry("a", 100, 0, 0) + data, "its tensors need 464"},
      {start(2, 0) + vector_entry("a", 9, 0, 0) + vector_entry("b", 1, 0, 32) + data, "b overlaps"},
      {start(2, 0) + vector_entry("a", 8, 0, 0) + vector_entry("a", 1, 0, 32) + data, "a appears a second time"},
  };
  for (const auto& fault : cases) EXPECT_FAILS_WITH(open_bytes(fault.first), fault.second);
}

TEST_F(Files, ADamagedLengthDoesNotMakeItReadALargeFile) {
  const fs::path path = folder.write("large.gguf", start(0, 1) + encoded("k", U32{8}, U64{1} << 29));
  fs::resize_file(path, U64{1} << 30);
  EXPECT_FAILS_WITH(ModelFile(path), "over the limit of 128 MiB");
}

TEST_F(Files, EveryTruncationIsNoticed) {
  const std::string whole = support::read_file(write_sample());
  for (size_t size = 4; size < whole.size(); ++size) {
    EXPECT_FAILS_WITH(open_bytes(whole.substr(0, size)), "download did not finish") << size;
  }
}

TEST_F(Files, RandomDamageGivesAnErrorOrTensorsInsideTheFile) {
  const std::string whole = support::read_file(write_sample());
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = whole;
    for (int i = 0; i <= round % 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      const ModelFile model = open_bytes(damaged);
      for (const TensorInfo& tensor : model.tensors()) ASSERT_LE(tensor.offset + tensor.bytes, damaged.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

class Shards : public Files {
 protected:
  void SetUp() override {
    Metadata metadata;
    metadata.set("name", "split");
    write_shard(0, {0, 3, 3}, {}, metadata);
    write_shard(1, {1, 3, 3}, {{"a", {4}}, {"b", {4}}});
    write_shard(2, {2, 3, 3}, {{"c", {8}}});
  }

  fs::path shard(int index) const { return folder / fmt::format("m.v1-0000{}-of-00003.gguf", index + 1); }

  void write_shard(int index, const ShardMark& mark, const std::vector<NewTensor>& tensors, Metadata metadata = {}) {
    mark.write(metadata);
    write(shard(index).filename().string(), metadata, tensors);
  }
};

TEST_F(Shards, AnyOfThemOpensAll) {
  for (int index = 0; index < 3; ++index) {
    const ModelFile model(shard(index));
    EXPECT_EQ(model.path(), shard(0));
    EXPECT_EQ(model.metadata().get<std::string>("name"), "split");
    EXPECT_EQ(model.find("b")->file->path(), shard(1));
    EXPECT_EQ(contents(*model.find("c")), std::string(32, 'c'));
  }
}

TEST_F(Shards, TheFirstMayEndBeforeItsDataWouldStart) {
  fs::resize_file(shard(0), fs::file_size(shard(0)) - 1);
  EXPECT_EQ(ModelFile(shard(0)).tensors().size(), 3);
}

TEST_F(Shards, AMissingOrShortOneIsNamed) {
  fs::resize_file(shard(2), fs::file_size(shard(2)) - 1);
  EXPECT_FAILS_WITH(ModelFile(shard(0)), shard(2).string() + ": the file has");
  fs::remove(shard(1));
  EXPECT_FAILS_WITH(ModelFile(shard(0)), "shard 2 of 3 is missing: there is no file " + shard(1).string());
  fs::remove(shard(0));
  EXPECT_FAILS_WITH(ModelFile(shard(2)), "shard 1 of 3 is missing");
}

TEST_F(Shards, AStrangerAmongThemIsNoticed) {
  write_shard(2, {2, 4, 3}, {{"c", {8}}});
  EXPECT_FAILS_WITH(ModelFile(shard(0)), "is really shard 3 of 4");
  write_shard(2, {2, 3, 3}, {{"c", {8}}, {"d", {8}}});
  EXPECT_FAILS_WITH(ModelFile(shard(0)), "expects 3 tensors, but the shards hold 4");
  write_shard(2, {2, 3, 3}, {{"a", {8}}});
  EXPECT_FAILS_WITH(ModelFile(shard(0)), "a appears a second time");
}

TEST_F(Shards, ARenamedOneSaysWhatItsNameMustBe) {
  fs::rename(shard(1), folder / "model.gguf");
  EXPECT_FAILS_WITH(ModelFile(folder / "model.gguf"), "must end in -00002-of-00003.gguf");
}

TEST_F(Shards, ATablePublishedAloneCanBeTheLast) {
  write_shard(2, {0, 1, 1224}, {{"c", {8}}});
  EXPECT_EQ(ModelFile(shard(2)).tensors().size(), 3);
}

TEST_F(Shards, AMergedFileStandsAloneWhateverItsName) {
  write_shard(0, {0, 0, 1224}, {{"a", {8}}});
  EXPECT_EQ(ModelFile(shard(0)).tensors().size(), 1);
  EXPECT_FAILS_WITH(ModelFile(shard(1)), "is a whole model");
}

}  // namespace
}  // namespace headway::gguf
