#pragma once

#include "governor/limits.h"
#include "support.h"

namespace wheelmill {

// A /proc and a /sys in which this process belongs to the cgroup /job/step.
struct FakeMachine : Scratch {
  explicit FakeMachine(Bytes available) { set_available(available); }

  void set_available(Bytes available) const {
    replace_file(path() / "proc/meminfo",
                 fmt::format("MemTotal: 1 kB\nMemAvailable:   {} kB\n", available / kKiB));
  }

  void use_v2() const {
    write("proc/self/cgroup", "0::/job/step\n");
    write("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  }

  void use_v1() const {
    write("proc/self/cgroup", "5:cpu,cpuacct:/job/step\n4:memory:/job/step\n");
    write("proc/self/mountinfo",
          "31 25 0:27 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
          "32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n");
  }

  Machine machine{.root = path(), .allowed_cpus = 16};
};

}  // namespace wheelmill
