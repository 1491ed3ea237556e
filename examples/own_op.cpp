// An op with a backward of its own: it rounds, but lets the gradient through where |x| <= 1.

#include <iostream>

#include <nd/nd.hpp>

namespace {

nd::NDArray quantize(const nd::NDArray& x) {
    nd::NDArray y = nd::round(nd::stopGradient(x));
    return nd::withGradient("quantize", y, /*inputs=*/{x}, /*saved=*/{x},
                            [](const nd::Backward& b) {
                                b.give(0, nd::where(nd::abs(b.saved(0)) <= 1, b.gradient(), 0));
                            });
}

}  // namespace

int main() {
    const nd::NDArray x = nd::array({-1.7f, 0.3f, 0.8f}).setRequiresGrad();
    nd::sum(quantize(x) * 3).backward();
    std::cout << x.grad() << '\n';
    return nd::arrayEqual(x.grad(), nd::array({0.0f, 3.0f, 3.0f})) ? 0 : 1;
}
