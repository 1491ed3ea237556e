// Follows the pitch of a rising tone, one frame of 1,024 samples at a time.

#include <cmath>
#include <iostream>
#include <numbers>

#include <nd/nd.hpp>

int main() try {
    constexpr int frame = 1024;
    constexpr double rate = 16000;
    constexpr double turn = 2 * std::numbers::pi;
    const nd::NDArray seconds = nd::arange(rate) / rate;
    const nd::NDArray tone =
        nd::astype(nd::sin(turn * (400 + 500 * seconds) * seconds), nd::DType::Float32);
    const nd::NDArray window = 0.5 - 0.5 * nd::cos(nd::arange(float{frame}) * (turn / frame));
    const nd::NDArray hertz = nd::fft::rfftfreq(frame, 1 / rate);

    double worst = 0;
    for (int start = 0; start + frame <= tone.size(); start += frame / 4) {
        const auto scope = nd::getWorkspaceManager().getAndActivateWorkspace("frame");
        const nd::NDArray samples = tone[nd::Slice{start, start + frame}];
        const nd::NDArray strengths = nd::abs(nd::fft::rfft(samples * window));
        const auto pitch = nd::take(hertz, nd::argmax(strengths)).item<double>();
        worst = std::max(worst, std::abs(pitch - (400 + 1000 * (start + frame / 2.0) / rate)));
    }
    std::cout << "the pitch was never off by more than " << worst << " Hz\n";
    return worst < rate / frame ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
