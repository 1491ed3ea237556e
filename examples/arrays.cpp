// A tour of arrays: making them, views, broadcasting, writing in place, gradients and files.

#include <filesystem>
#include <iostream>
#include <vector>

#include <nd/nd.hpp>

int main() {
    nd::NDArray a = nd::array({{1.0f, 2.0f, 3.0f}, {4.0f, 5.0f, 6.0f}});
    nd::NDArray centred = a - nd::mean(a, 0);  // broadcasts as in NumPy
    nd::NDArray column = a(nd::Slice{}, -1);   // a[:, -1], a view
    column.assign(0);                          // writes into a
    a += nd::where(centred > 0, centred, 0);   // in place
    std::cout << a << '\n' << a.shape() << ' ' << a.dtype() << '\n';

    std::vector<float> samples{0.5f, -2.0f, 1.0f};
    nd::NDArray block = nd::wrap(samples.data(), {samples.size()});  // no copy
    nd::clip(block, -1, 1, nd::Out{block});

    nd::NDArray w = nd::zeros({3}).setRequiresGrad();
    for (int step = 0; step < 200; ++step) {
        nd::WorkspaceScope scope{"step"};
        nd::sum(nd::square(w - block)).backward();
        nd::NoGrad noGrad;
        w -= 0.1f * w.grad();
        w.zeroGrad();
    }

    const std::filesystem::path file = "arrays_example.npz";
    nd::saveAll(file, {{"a", a}, {"w", w}});
    const nd::NDArray loaded = nd::loadAll(file).at("w");
    std::filesystem::remove(file);

    std::cout << loaded << '\n';
    return nd::allClose(loaded, nd::array({0.5f, -1.0f, 1.0f})) ? 0 : 1;
}
