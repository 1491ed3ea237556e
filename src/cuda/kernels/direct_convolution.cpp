// Convolution by its definition, for what cuDNN does not take.

#include "cuda/kernels/window.hpp"

namespace nd::detail::cuda {
namespace {

/// Finds the elements of images or of weights, which are (outer, channels, pixels) in some order.
struct Planes {
    std::int64_t channels;
    std::int64_t pixels;
    ChannelOrder order;

    ND_DEVICE std::int64_t at(std::int64_t outer, std::int64_t channel, std::int64_t pixel) const {
        return order == ChannelOrder::First ? (outer * channels + channel) * pixels + pixel
                                            : (outer * pixels + pixel) * channels + channel;
    }
};

struct Arrangement {
    Planes in;
    Planes weights;
    Planes out;
};

/// The output from the input, or the input's gradient from the output's.
template <class T>
void convolveImages(const KernelStream& stream, const ConvolutionCall& call, Arrangement planes) {
    const bool forward = call.pass == ConvolutionPass::Output;
    const Planes result = forward ? planes.out : planes.in;
    forEach(
        stream, call.images * result.channels * result.pixels, [=] ND_DEVICE(std::int64_t image) {
            const FilterShape& shape = call.shape;
            const std::int64_t pixel = splitOff(image, result.pixels);
            const std::int64_t channel = splitOff(image, result.channels);
            const std::int64_t group = channel / (forward ? shape.outputs : shape.inputs);
            T sum = 0;
            if (forward) {
                forEachInput(shape.window, pixel, [&](std::int64_t tap, std::int64_t from) {
                    for (std::int64_t k = 0; k < shape.inputs; ++k) {
                        sum +=
                            load<T>(call.in, planes.in.at(image, group * shape.inputs + k, from)) *
                            load<T>(call.weights, planes.weights.at(channel, k, tap));
                    }
                });
            } else {
                forEachOutput(shape.window, pixel, [&](std::int64_t tap, std::int64_t from) {
                    for (std::int64_t k = group * shape.outputs; k < (group + 1) * shape.outputs;
                         ++k) {
                        sum += load<T>(call.out, planes.out.at(image, k, from)) *
                               load<T>(call.weights,
                                       planes.weights.at(k, channel - group * shape.inputs, tap));
                    }
                });
            }
            store(forward ? call.out : call.in, result.at(image, channel, pixel), sum);
        });
}

template <class T>
void findWeightGradient(const KernelStream& stream, const ConvolutionCall& call,
                        Arrangement planes) {
    const std::int64_t terms = call.images * planes.out.pixels;
    forEachRow(stream, planes.out.channels * planes.weights.channels * planes.weights.pixels, terms,
               [=] ND_DEVICE(const Team& team, std::int64_t output) {
                   const Window& window = call.shape.window;
                   const std::int64_t tap = splitOff(output, planes.weights.pixels);
                   const std::int64_t input = splitOff(output, planes.weights.channels);
                   const std::int64_t channel =
                       output / call.shape.outputs * call.shape.inputs + input;
                   const T sum = team.sum(terms, [&](std::int64_t image) {
                       const std::int64_t pixel = splitOff(image, planes.out.pixels);
                       std::int64_t from = 0;
                       std::int64_t step = 1;
                       std::int64_t restOfPixel = pixel;
                       std::int64_t restOfTap = tap;
                       ND_UNROLL
                       for (std::size_t d = 1; d <= Window::rank; ++d) {
                           const WindowAxis& axis = window.axes[Window::rank - d];
                           const std::int64_t at = splitOff(restOfPixel, axis.out) * axis.stride -
                                                   axis.before +
                                                   splitOff(restOfTap, axis.size) * axis.dilation;
                           if (at < 0 || at >= axis.in) {
                               return T{0};
                           }
                           from += at * step;
                           step *= axis.in;
                       }
                       return load<T>(call.in, planes.in.at(image, channel, from)) *
                              load<T>(call.out, planes.out.at(image, output, pixel));
                   });
                   if (team.isFirst()) {
                       store(call.weights, planes.weights.at(output, input, tap), sum);
                   }
               });
}

}  // namespace

void convolveDirectly(const KernelStream& stream, const ConvolutionCall& call, ChannelOrder order) {
    const FilterShape& shape = call.shape;
    const Arrangement planes{{shape.groups * shape.inputs, shape.window.inPixels(), order},
                             {shape.inputs, shape.window.taps(), order},
                             {shape.groups * shape.outputs, shape.window.outPixels(), order}};
    const bool isSingle = call.dtype == DType::Float32;
    if (call.pass == ConvolutionPass::WeightGradient) {
        (isSingle ? findWeightGradient<float> : findWeightGradient<double>)(stream, call, planes);
    } else {
        (isSingle ? convolveImages<float> : convolveImages<double>)(stream, call, planes);
    }
}

}  // namespace nd::detail::cuda
