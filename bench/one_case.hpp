#pragma once

#include <exception>
#include <iostream>
#include <span>
#include <string>

#include <nd/threads.hpp>

namespace bench {

/// The `main` of a program that gives each case a process of its own. Without arguments it lists
/// the names. With CASE and THREADS it calls `measure(name, case)`.
template <class Cases, class Measure>
int runOneCase(std::span<char* const> arguments, const Cases& cases, const Measure& measure) try {
    for (const auto& [name, which] : cases) {
        if (arguments.size() == 1) {
            std::cout << name << '\n';
        } else if (arguments.size() == 3 && name == arguments[1]) {
            nd::setNumThreads(std::stoi(arguments[2]));
            measure(name, which);
            return 0;
        }
    }
    if (arguments.size() != 1) {
        std::cerr << "usage: " << arguments[0] << " [CASE THREADS]\n";
        return 2;
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}

}  // namespace bench
