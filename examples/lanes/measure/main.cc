// measure [shares|calls|settings]...: prints the tables that docs/library.md describes, or all of
// them.
#include <laneway/hardware_queues.h>
#include <laneway/lanes.h>

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "../work/timing.h"
#include "tables.h"

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> tables = {
      {"shares", PrintShares}, {"calls", PrintCalls}, {"settings", PrintSettings}};
  std::vector<std::string> names(argv + 1, argv + argc);
  if (names.empty()) names = {"shares", "calls", "settings"};
  return RunBounded([&] {
    for (const std::string& name : names) {
      if (tables.count(name) == 0) throw std::runtime_error("Choose shares, calls or settings");
    }
    laneway::UseAllHardwareQueues();
    if (const auto reason = laneway::WhyNoCuda()) throw std::runtime_error("No GPU: " + *reason);
    for (const std::string& name : names) {
      tables.at(name)();
      std::puts("");
    }
  });
}
