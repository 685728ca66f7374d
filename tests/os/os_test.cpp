#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "os/file.h"
#include "os/limits.h"
#include "os/memory.h"
#include "support/fails_with.h"
#include "support/temp_folder.h"

namespace headway::os {
namespace {

namespace fs = std::filesystem;

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

class Os : public testing::Test {
 protected:
  support::TempFolder folder;
};

TEST_F(Os, FileReadsAllOrFails) {
  const File file(folder.write("file", "abcdef"));
  std::array<std::byte, 3> out{};
  file.read(2, out);
  EXPECT_EQ(file.size(), 6);
  EXPECT_TRUE(std::ranges::equal(out, bytes_of("cde")));
  EXPECT_FAILS_WITH(file.read(4, out), "ends before byte 7");
}

TEST_F(Os, FileMustBeRegular) {
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_FAILS_WITH(File(folder / "absent"), "absent: No such file");
  EXPECT_FAILS_WITH(File(folder.path()), "is a folder");
  EXPECT_FAILS_WITH(File(folder / "pipe"), "not a regular file");
}

TEST_F(Os, OutputGetsItsNameOnlyWhenPublished) {
  folder.write("out.partial", "left by a killed process");
  OutputFile file(folder / "out");
  file.write(2, bytes_of("cd"));
  file.write(0, bytes_of("ab"));
  EXPECT_FALSE(fs::exists(folder / "out"));
  EXPECT_FAILS_WITH(OutputFile(folder / "out"), "another process is writing");
  file.publish();
  EXPECT_EQ(support::read_file(folder / "out"), "abcd");
  EXPECT_FALSE(fs::exists(folder / "out.partial"));
}

TEST_F(Os, AbandonedOutputLeavesNothing) {
  OutputFile(folder / "out").write(0, bytes_of("ab"));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(Os, OutputNeverOverwrites) {
  OutputFile late(folder / "out");
  folder.write("out", "precious");
  EXPECT_FAILS_WITH(OutputFile(folder / "out"), "already exists");
  EXPECT_FAILS_WITH(late.publish(), "already exists");
  EXPECT_EQ(support::read_file(folder / "out"), "precious");
}

TEST_F(Os, MappingShowsAnUnalignedRangeAndOutlivesItsFile) {
  const fs::path path = folder.write("file", std::string(2 * page_size() - 2, '.') + "abcd");
  const Mapping mapping(File(path), 2 * page_size() - 2, 4);
  mapping.advise_random();
  mapping.lock();
  EXPECT_TRUE(advise_needed(mapping.bytes()));
  EXPECT_TRUE(std::ranges::equal(mapping.bytes(), bytes_of("abcd")));
  EXPECT_FAILS_WITH(Mapping(File(path), 2 * page_size() - 2, 5), "cannot map 5 bytes");
  EXPECT_FAILS_WITH(Mapping(File(path), 0, 0), "cannot map 0 bytes");
}

TEST_F(Os, HugeMemoryIsAlignedAndZeroed) {
  const HugeMemory memory(3'000'001);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory.bytes().data()) % (2 << 20), 0);
  EXPECT_EQ(std::ranges::count(memory.bytes(), std::byte{0}), 3'000'001);
  EXPECT_FAILS_WITH(HugeMemory(size_t{1} << 60), "cannot allocate");
}

TEST_F(Os, MemoryIsTheTightestOfTheSystemAndEachCgroup) {
  folder.write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   100 kB\n");
  EXPECT_EQ(available_memory(folder.path()), 102'400);
  folder.write("proc/self/cgroup", "0::/outer/inner\n");
  folder.write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  folder.write("sys/fs/cgroup/outer/memory.max", "50000\n");
  folder.write("sys/fs/cgroup/outer/memory.current", "30000\n");
  folder.write("sys/fs/cgroup/outer/memory.stat", "shmem 7000\ninactive_file 1000\nactive_file 200\n");
  EXPECT_EQ(available_memory(folder.path()), 21'200);
  folder.write("sys/fs/cgroup/outer/memory.high", "20000\n");
  EXPECT_EQ(available_memory(folder.path()), 0);
}

TEST_F(Os, LimitsAreFoundInAContainerWithTheOlderCgroups) {
  folder.write("proc/meminfo", "MemAvailable: 100 kB\n");
  folder.write("proc/self/cgroup", "4:memory:/not/mounted\n3:cpuset:/\n2:cpu,cpuacct:/not/mounted\n");
  folder.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  folder.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "5000\n");
  folder.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
  EXPECT_EQ(available_memory(folder.path()), 4500);

  const int unlimited = usable_cores(folder.path());
  folder.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  folder.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_cores(folder.path()), unlimited);
  folder.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(usable_cores(folder.path()), 1);
}

TEST_F(Os, CoreQuotaRoundsDownButNotToZero) {
  const int unlimited = usable_cores(folder.path());
  folder.write("proc/self/cgroup", "0::/\n");
  for (const auto& [quota, cores] : {std::pair{"max 100000", unlimited}, {"150000 100000", 1}, {"20000 100000", 1}}) {
    folder.write("sys/fs/cgroup/cpu.max", quota);
    EXPECT_EQ(usable_cores(folder.path()), cores) << quota;
  }
}

}  // namespace
}  // namespace headway::os
