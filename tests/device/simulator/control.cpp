#include "device/simulator/runtime.hpp"

namespace nd::test::simulator {

constexpr Control control{.counts =
                              [] {
                                  const std::scoped_lock lock{mutex};
                                  return counts;
                              },
                          .setCapacity =
                              [](std::size_t bytes) {
                                  const std::scoped_lock lock{mutex};
                                  capacity = bytes;
                              },
                          .setSpoilsCaptures =
                              [](bool spoils) {
                                  const std::scoped_lock lock{mutex};
                                  spoilsCaptures = spoils;
                              },
                          .hasCurrentContext = hasCurrentContext};

extern "C" [[gnu::visibility("default")]] const Control ndSimulatorControl = control;

}  // namespace nd::test::simulator
