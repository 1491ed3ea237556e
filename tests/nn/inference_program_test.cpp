// A graph's inference runs as an optimized program, and gives what its layers compute op by op.

#include <fstream>
#include <future>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/closeness.hpp"
#include "support/errors.hpp"
#include "support/heap_probe.hpp"
#include "support/temp_folder.hpp"

namespace nd {
namespace {

using ::testing::HasSubstr;
using Compute = std::function<NDArray(const NDArray&)>;

std::uint64_t heapCallsOf(const std::function<void()>& work) {
    const test::HeapCounter counter;
    work();
    return counter.calls();
}

/// A large product whose result is dropped. It is never computed, but makes a small layer seem
/// worth a program.
void addBallast() {
    static const NDArray one = [] {
        const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
        return ones({}).setRequiresGrad();
    }();
    const NDArray row = broadcastTo(one, {1 << 22});
    (void)matmul(row, row);
}

/// A residual block whose C++ state can change.
class Residual final : public Layer {
public:
    explicit Residual(Generator& random)
        : first_(addLayer("first", Conv{64, 64, {3, 3}, {.padding = {1}}, random})),
          norm_(addLayer("norm", BatchNorm{64})),
          second_(addLayer("second", Conv{64, 64, {1, 1}, {}, random})) {}

    double gain = 1;
    bool skips = true;
    int calls = 0;

private:
    NDArray compute(const LayerCall& call) override {
        ++calls;
        NDArray y = second_(call, relu(norm_(call, first_(call, call.input())))) * gain;
        if (skips && call.training()) {
            y = y + call.input();
        } else if (skips) {
            y += call.input();
        }
        return relu(y);
    }

    Sublayer<Conv> first_;
    Sublayer<BatchNorm> norm_;
    Sublayer<Conv> second_;
};

class InferenceProgram : public ::testing::Test {
protected:
    InferenceProgram() { graph.addInput("x").addLayer("block", block); }

    /// `forward` always runs op by op.
    void expectAsEager(const NDArray& input) {
        const NoGrad noGrad;
        EXPECT_TRUE(test::isNear(graph.feedForward(input), block->forward(input), 1e-5));
    }

    static std::string reportOf(const Graph& model, const NDArray& input) {
        model.feedForward(input);
        const MemoryReport report{model.workspace()};
        model.feedForward(input);
        const test::TempFolder folder;
        report.save(folder / "report.html");
        std::ifstream page{folder / "report.html"};
        return {std::istreambuf_iterator{page}, {}};
    }

    static Graph around(Compute compute) {
        Graph model;
        model.addInput("x").addLayer("mine", [run = std::move(compute)](const LayerCall& call) {
            addBallast();
            return run(call.input());
        });
        return model;
    }

    Generator random{3};
    std::shared_ptr<Residual> block = std::make_shared<Residual>(random);
    Graph graph;
    NDArray x = random.normal({2, 64, 6, 5});
};

TEST_F(InferenceProgram, PacksTheWeightsOfALayerOfYourOwn) {
    expectAsEager(x);
    EXPECT_THAT(reportOf(graph, x), HasSubstr("Conv, packed"));
}

TEST_F(InferenceProgram, LeavesALayerOpByOpWhileItsWorkIsTooSmallToGain) {
    const NDArray pixel = random.normal({1, 64, 1, 1});
    for (int call = 0; call < 3; ++call) {
        EXPECT_THAT(reportOf(graph, pixel), ::testing::Not(HasSubstr("Conv, packed")));
    }
    EXPECT_THAT(reportOf(graph, x), HasSubstr("Conv, packed"));
}

TEST_F(InferenceProgram, RunsTheLayersCodeOnceInEachCallAndFollowsItsState) {
    for (int call = 0; call < 12; ++call) {
        block->gain = call < 3 ? 1 : call * 0.25;
        block->skips = call % 4 != 3;
        expectAsEager(random.normal({1 + call % 3, 64, 12 + call, 5}));
        EXPECT_EQ(block->calls, 2 * (call + 1));
    }
}

TEST_F(InferenceProgram, FollowsEachKindOfChangeToAParameter) {
    Graph builtIn;
    builtIn.addInput("x")
        .addLayer("conv", Conv{64, 4, {3, 3}, {}, random})
        .addLayer("norm", BatchNorm{4});
    for (Graph* const model : {&graph, &builtIn}) {
        const auto expectRight = [&] {
            const NDArray expected = [&] {
                const NoGrad noGrad;
                if (model == &graph) {
                    return block->forward(x);
                }
                const auto all = model->parameters();
                return batchNorm(conv(x, all.at("conv.weight"), all.at("conv.bias")),
                                 all.at("norm.scale"), all.at("norm.shift"), all.at("norm.mean"),
                                 all.at("norm.variance"), {});
            }();
            for (int call = 0; call < 20;
                 ++call) {  // past the calls that a graph in training waits for
                ASSERT_TRUE(test::isNear(model->feedForward(x), expected, 1e-5)) << call;
            }
        };
        expectRight();
        std::map<std::string, NDArray> values;
        for (const auto& [name, parameter] : model->parameters()) {
            values[name] = random.uniform(parameter.shape(), 0.1, 0.3);
        }
        model->loadParameters(values);
        expectRight();
        stopGradient(model->parameters().begin()->second)[0].assign(7);
        expectRight();
        train::Optimizer optimizer{model->parameters(), {.learningRate = 0.1}};
        mean(square(model->feedForward(x, true))).backward();  // which also moves the statistics
        optimizer.step();
        expectRight();
        EXPECT_THAT(reportOf(*model, x), HasSubstr("Conv, packed"));
    }
}

TEST_F(InferenceProgram, SeesAWriteThroughAPointerToAParameter) {
    for (const bool hasOwnLayer : {false, true}) {
        for (const char* const name : {"wide.weight", "wide.bias", "last.weight", "last.bias"}) {
            Graph model;
            model.addInput("x")
                .addLayer("wide", Dense{512, 512, random})
                .addLayer("last", Dense{512, 1, random});
            if (hasOwnLayer) {
                model.addLayer("mine", [](const LayerCall& call) { return call.input() * 1; });
            }
            const auto all = model.parameters();
            for (const auto& [key, parameter] : all) {
                const NoGrad update;
                parameter.assign(key.ends_with("weight") ? 1 : 0);
            }
            const NDArray in = ones({1, 512});
            EXPECT_EQ(model.feedForward(in).item<float>(), 512 * 512);
            float& first = *all.at(name).data<float>();
            const float before = first;
            const float slope = name == std::string{"last.weight"} ? 512 : 1;
            for (int call = 0; call < 20; ++call) {
                const auto change = static_cast<float>(call);
                first = before + change;
                ASSERT_EQ(model.feedForward(in).item<float>(), 512 * 512 + slope * change) << name;
            }
        }
    }
}

TEST_F(InferenceProgram, SeesEachWriteThroughAPointerDuringTheCall) {
    std::vector<float> numbers(40);
    const NDArray input = zeros({40});
    const NDArray parameter = zeros({40}).setRequiresGrad();
    const NDArray wrapped = wrap(numbers.data(), {40});
    for (const NDArray& changing : {input, parameter, wrapped}) {
        auto* const data = changing.data<float>();
        const Graph model = around([&](const NDArray& in) {
            const NDArray view = reshape(changing, {1, 40});
            data[0] = 1;
            const NDArray first = in * 0 + changing;
            data[0] = 10;
            const NDArray second = first + view;
            data[0] = 100;
            return second;
        });
        for (const NDArray& given : {input, wrapped, input}) {
            EXPECT_EQ(model.feedForward(given)(0, 0).item<float>(), 11);
        }
    }
}

TEST_F(InferenceProgram, SeesWhatARunInRealTimeWritesToAParameter) {
    Graph model;
    model.addInput("x").addLayer("y", Dense{2, 2, Bias::No, random});
    Graph source;
    source.addInput("x").addLayer("y", Activation{Activation::Relu});
    RealtimeGraph writer{source, {zeros({4})}};
    const RealtimeOutput weight{model.parameters().at("y.weight")};
    for (const float value : {1.0F, 3.0F}) {
        const NDArray values = full({4}, value);
        ASSERT_EQ(writer.run({RealtimeInput{values}}, {weight}), RunStatus::Ok);
        EXPECT_EQ(model.feedForward(ones({1, 2}))(0, 0).item<float>(), 2 * value);
    }
}

TEST_F(InferenceProgram, StillPacksBesideAnInputOrABiasThatHasAPointer) {
    x.data<float>()[0] = 1;
    graph.parameters().at("block.second.bias").data<float>()[0] = 1;
    expectAsEager(x);
    EXPECT_THAT(reportOf(graph, x), HasSubstr("Conv, packed"));
}

TEST_F(InferenceProgram, MakesNoHeapCallWhileANumberChangesOrTrainingGoesOn) {
    const NDArray y = graph.feedForward(x);
    const auto infer = [&] {
        block->gain += 0.5;
        graph.feedForwardInto({x}, {y});
    };
    for (int call = 0; call < 8; ++call) {
        infer();
    }
    EXPECT_EQ(heapCallsOf(infer), 0);

    const auto takeOtherBranch = [&] {
        block->skips = !block->skips;
        infer();
    };
    for (int call = 0; call < 12; ++call) {
        takeOtherBranch();
    }
    EXPECT_EQ(heapCallsOf(takeOtherBranch), 0);

    const train::Optimizer optimizer{graph.parameters(), {}};
    const NDArray weight = graph.parameters().at("block.first.weight");
    const auto inferAfterStep = [&] {
        const NoGrad update;
        weight += 1;
        infer();
    };
    for (int call = 0; call < 8; ++call) {
        inferAfterStep();
    }
    EXPECT_EQ(heapCallsOf(inferAfterStep), 0);
}

TEST_F(InferenceProgram, GivesElementsToWhateverLooksAtThem) {
    NDArray kept;
    const NDArray table = zeros({40});
    const NDArray state = zeros({40});
    auto* const ofState = state.data<float>();
    const std::vector<Compute> functions{
        [](const NDArray& in) { return in * sum(in * 2).item<float>(); },
        [](const NDArray& in) { return take(in, argmax(in + 1, 0), 0); },
        [](const NDArray& in) {
            const NDArray doubled = in * 2;
            return doubled + std::async(std::launch::async, [&] { return doubled * 3; }).get();
        },
        [&](const NDArray& in) {
            kept = (in * 2).detach();
            return in - kept;
        },
        [&](const NDArray& in) {
            table.assign(1);
            const NDArray before = in + table;
            table.assign(5);
            return before * table;
        },
        [&](const NDArray& in) {
            ofState[0] = 1;
            const NDArray before = in + state;
            ofState[0] = 11;
            return before;
        },
        [](const NDArray& in) {
            const NDArray total = zeros({3, 40});
            const auto* const first = total.data<const float>();
            total += in * 2;
            return in * *first;
        },
        [](const NDArray& in) {
            std::vector<float> numbers(40, 2);
            const NDArray scaled = in * wrap(numbers.data(), {40});
            std::ranges::fill(numbers, 9);
            return scaled;
        },
        [](const NDArray& in) {
            const NDArray doubled = in * 2;
            const WorkspaceScope inner{"inner"};
            return (doubled + ones({40})).leverage();
        },
        [](const NDArray& in) {
            try {
                return take(in * 2, astype(abs(in[0]) + 100, DType::Int32), 0);
            } catch (const Error&) {
                return in * 3;
            }
        },
    };
    for (std::size_t i = 0; i < functions.size(); ++i) {
        const Graph model = around(functions[i]);
        for (int call = 0; call < 3; ++call) {
            const NDArray in = random.normal({3, 40});
            const NDArray result = model.feedForward(in);
            EXPECT_TRUE(test::isNear(result, functions[i](in), 1e-6)) << i;
        }
    }
}

TEST_F(InferenceProgram, HoldsNoMoreForALongLoopOverTemporaries) {
    const auto capacityFor = [&](int turns) {
        const Graph model = around([&](const NDArray& in) {
            NDArray y = in;
            for (int turn = 0; turn < turns; ++turn) {
                y = y * 0.5 + ones(in.shape());
            }
            return y;
        });
        model.feedForward(zeros({1 << 16}));
        return model.workspace().stats().capacity;
    };
    EXPECT_EQ(capacityFor(100), capacityFor(20));
}

TEST_F(InferenceProgram, StopsPackingAParameterThatChangesInEachCall) {
    const NDArray captured = random.normal({5, 5}).setRequiresGrad();
    const Graph outside = around([&](const NDArray& in) { return matmul(in, captured); });
    const auto expectSettles = [&](const Graph& model, const NDArray& parameter) {
        const NDArray y = model.feedForward(x);
        const auto changeAndInfer = [&] {
            const NoGrad update;
            parameter += 1;
            model.feedForwardInto({x}, {y});
        };
        for (int call = 0; call < 12; ++call) {
            changeAndInfer();
        }
        EXPECT_EQ(heapCallsOf(changeAndInfer), 0);
    };
    expectSettles(graph, graph.parameters().at("block.second.bias"));
    expectSettles(outside, captured);
}

TEST_F(InferenceProgram, FollowsALayerThatIsAssignedAnother) {
    const auto bend = std::make_shared<Activation>(Activation::Relu);
    Graph model;
    model.addInput("x").addLayer("bend", bend);
    EXPECT_TRUE(arrayEqual(model.feedForward(x), relu(x)));
    *bend = Activation{Activation::Tanh};
    EXPECT_TRUE(arrayEqual(model.feedForward(x), tanh(x)));
}

TEST_F(InferenceProgram, DoesNotFoldAScaleThatWouldUnderflow) {
    const NDArray weight = ones({2, 2}).setRequiresGrad();
    const Graph model =
        around([&](const NDArray& in) { return matmul(in, weight) * 1e-30 * 1e-30; });
    EXPECT_TRUE(all(isInf(model.feedForward(full({1, 2}, HUGE_VALF)))).item<bool>());
}

TEST_F(InferenceProgram, NamesTheLayerForAnIndexThatOnlyALaterCallHas) {
    Graph model;
    model.addInput("ids").addLayer("words", Embedding{5, 3, random});
    const NDArray good = array({1, 4});
    const NDArray expected = model.feedForward(good);
    EXPECT_ERROR(model.feedForward(array({1, 5})), Error, "layer \"words\": Embedding: index 5");
    EXPECT_TRUE(arrayEqual(model.feedForward(good), expected));
}

TEST_F(InferenceProgram, TellsInputsApartThatWereOnceTheSameArray) {
    Graph model;
    model.addInput("a").addInput("b").addLayer("sum", Add{}, {"a", "b"});
    const NDArray a = random.normal({20});
    const NDArray b = random.normal({20});
    const NDArray y = empty({20});
    model.feedForwardInto({a, a}, {y});
    model.feedForwardInto({a, b}, {y});
    EXPECT_TRUE(arrayEqual(y, a + b));
}

/// Ops, views and writes on four registers of the shape (6, 6), as the numbers say.
NDArray runRandomCode(const std::vector<std::int64_t>& code, const NDArray& in,
                      const NDArray& weight, double number) {
    std::array registers{in * 1, in.dup(), zeros({6, 6}), transpose(in + 1)};
    for (std::size_t i = 0; i + 3 < code.size(); i += 4) {
        NDArray& to = registers[code[i + 1] % 4];
        const NDArray& a = registers[code[i + 2] % 4];
        const NDArray& b = registers[code[i + 3] % 4];
        switch (code[i] % 14) {
            case 0:
                to = tanh(a + b);
                break;
            case 1:
                to = relu(linear(a, weight, weight[0]));
                break;
            case 2:
                to = a;
                break;
            case 3:
                to = transpose(a);
                break;
            case 4:
                to += tanh(a);
                break;
            case 5:
                to.assign(b);
                break;
            case 6:
                to[code[i + 3] % 6].assign(a[1]);
                break;
            case 7:
                to = a * number;
                break;
            case 8:
                to = softmax(matmul(a, b));
                break;
            case 9:
                to = reshape(ravel(a), {6, 6});
                break;
            case 10:
                to = a.dup();
                break;
            case 11:
                to = concatenate({a[Slice{3}], flip(b, 0)[Slice{3}]});
                break;
            case 12:
                to[Slice{0, 2}] *= 0.5;
                break;
            default:
                to = max(a).item<float>() > 1 ? sigmoid(b) : b - mean(a, 0);
        }
    }
    return stack(registers);
}

TEST_F(InferenceProgram, EqualsRandomCodeThatRunsOpByOp) {
    const NDArray weight = random.uniform({6, 6}, -0.3, 0.3).setRequiresGrad();
    const NoGrad noGrad;
    for (int program = 0; program < 400; ++program) {
        const auto code = random.integers({4 * (1 + program % 9)}, 0, 420).toVector<std::int64_t>();
        double number = 0.5;
        const Graph model =
            around([&](const NDArray& in) { return runRandomCode(code, in, weight, number); });
        for (int call = 0; call < 3; ++call) {
            number = call == 0 ? number : number + 0.25;
            const NDArray in = random.normal({6, 6});
            if (program % 2 == 1) {
                in.data<float>()[0] = 1;  // each step then reads a copy
            }
            ASSERT_TRUE(
                test::isNear(model.feedForward(in), runRandomCode(code, in, weight, number), 1e-5))
                << ::testing::PrintToString(code);
        }
    }
}

}  // namespace
}  // namespace nd
