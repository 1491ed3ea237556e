#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include <nd/nd.hpp>

#include "sample_models.hpp"
#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/realtime_runs.hpp"
#include "support/thread_limit.hpp"

namespace {
thread_local std::uint64_t locksTaken = 0;
}

#ifndef ND_SANITIZED
// NOLINTNEXTLINE(readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
    static const auto real =
        reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
    ++locksTaken;
    return real(mutex);
}
#endif

namespace nd {
namespace {

using test::isNear;
using test::OnnxModel;
using test::runInRealTime;
using ::testing::HasSubstr;

TEST(Realtime, AgreesWithTheGraphAtAnyLengthWithNoHeapCallOrLockOnANewThread) {
    const test::ThreadLimit two{2};
    for (const test::SampleModel& sample : test::sampleModels()) {
        const Graph graph = sample.model.load();
        RealtimeGraph model{sample.model.load(), {zeros(sample.shapeFor(512))}};
        EXPECT_LE(model.activationBytes() * 100, model.peakLiveBytes() * 105);
        Generator random{1};
        for (const int length : {1, 1, 1, 1, 64, 512, 37, 37, 37, 37, 2}) {
            SCOPED_TRACE(sample.name + std::to_string(length));
            const NDArray x = random.normal(sample.shapeFor(length));
            const NDArray expected = graph.feedForward(x);
            const NDArray y = emptyLike(expected);
            const RealtimeInput in{x};
            const RealtimeOutput out{y};
            std::thread{[&] {
                const test::HeapCounter heap;
                const std::uint64_t locks = locksTaken;
                const RunStatus status = model.run({in}, {out});
                EXPECT_EQ(heap.calls() + locksTaken - locks, 0);
                EXPECT_EQ(status, RunStatus::Ok) << model.message();
            }}.join();
            EXPECT_TRUE(isNear(y, expected, 1e-4));
        }
    }
}

/// From here on, any system call but the one to exit kills the process.
bool forbidSystemCalls() {
    std::array<sock_filter, 4> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_exit_group},
                                      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
                                      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL}}};
    const sock_fprog program{rules.size(), rules.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(Realtime, MakesNoSystemCall) {
#ifdef ND_SANITIZED
    GTEST_SKIP() << "the sanitizers make system calls of their own";
#endif
    constexpr int cannotForbid = 77;
    for (const auto& [name, onnx, shapeFor] : test::sampleModels()) {
        const NDArray x = ones(shapeFor(300));
        RealtimeGraph model{onnx.load(), {x}, {.carryState = true}};
        const NDArray y = empty(model.outputShape(0));
        const RealtimeInput in{x};
        const RealtimeOutput out{y};
        const RealtimeInput wrong{static_cast<const double*>(in.data), shapeFor(1)};
        std::vector<std::byte> saved(model.stateBytes());
        const pid_t child = fork();
        if (child == 0) {
            if (!forbidSystemCalls()) {
                _exit(cannotForbid);
            }
            bool runs = true;
            for (int i = 0; i < 5; ++i) {  // by then its calls come from a list
                runs = runs && model.run({in}, {out}) == RunStatus::Ok;
            }
            _exit(runs && model.run({wrong}, {out}) != RunStatus::Ok &&
                          model.saveState(saved) == RunStatus::Ok &&
                          model.restoreState(saved) == RunStatus::Ok
                      ? 0
                      : 1);
        }
        int status = 0;
        ASSERT_EQ(waitpid(child, &status, 0), child);
        if (WIFEXITED(status) && WEXITSTATUS(status) == cannotForbid) {
            GTEST_SKIP() << "this kernel has no seccomp filters";
        }
        EXPECT_EQ(status, 0) << name;
    }
}

TEST(Realtime, AFailureIsAStatusAndAMessageWithNoHeapCall) {
    OnnxModel m;
    m.output(
        m.node("Gather", {m.constant(array({5.0f, 6.0f})), m.input("i", {"n"}, DType::Int32)}));
    RealtimeGraph model{m.load(), {zeros({512}, DType::Int32)}};
    std::vector<int> in(513);
    std::vector<float> out(513, -1);
    const auto expect = [&](RunStatus expected, const char* text,
                            std::initializer_list<RealtimeInput> inputs,
                            const RealtimeOutput& output) {
        const test::HeapCounter heap;
        const RunStatus status = model.run(inputs, {output});
        EXPECT_EQ(heap.calls(), 0) << text;
        EXPECT_EQ(status, expected) << text;
        EXPECT_THAT(model.message(), HasSubstr(text));
        EXPECT_EQ(out[0], expected == RunStatus::Ok ? 5 : -1);
    };
    using enum RunStatus;
    const RealtimeOutput room{out.data(), out.size()};
    expect(InputTooLarge, "\"i\" has the shape (513,), but at most (512,)", {{in.data(), {513}}},
           room);
    expect(WrongArguments, "has the shape (2, 2)", {{in.data(), {2, 2}}}, room);
    expect(WrongArguments, "has the shape (-1,)", {{in.data(), {-1}}}, room);
    expect(WrongArguments, "\"i\" must be int32, but is float32", {{out.data(), {2}}}, room);
    expect(WrongArguments, "1 inputs and 1 outputs, but the call has 0", {}, room);
    expect(WrongArguments, "its buffer has 9 of int32", {{in.data(), {2}}}, {in.data(), 9});
    expect(OutputTooSmall, "float32 of shape (4,), but its buffer has 3", {{in.data(), {4}}},
           {out.data(), 3});
    in[3] = 2;
    expect(Failed, "(Gather): index 2 is out of range", {{in.data(), {4}}}, room);
    expect(Ok, "", {{in.data(), {3}}}, room);
    EXPECT_STREQ(model.message(), "");
}

/// The streaming LSTM, whose first state is no longer an input.
Graph closedLstm(const NDArray& h, const NDArray& c) {
    OnnxModel closed = test::streamingLstm();
    *closed.proto.mutable_graph()->add_initializer() = test::toProto(h, "h");
    *closed.proto.mutable_graph()->add_initializer() = test::toProto(c, "c");
    return closed.load();
}

TEST(Realtime, FeedsStateBackOrCarriesItAsIfTheBlocksWereOneSignal) {
    const Graph graph = test::streamingLstm().load();
    const NDArray signal = Generator{4}.normal({614, 1, 1});
    const NDArray h = full({1, 1, 8}, 0.25f);
    const NDArray c = full({1, 1, 8}, -0.5f);
    const NDArray expected = graph.feedForward({{"x", signal}, {"h", h}, {"c", c}}).at("y");
    const NDArray largest = zeros({512, 1, 1});
    RealtimeGraph fed{graph, {largest, h, c}, {.feedback = {{"hn", "h"}, {"cn", "c"}}}};
    RealtimeGraph carrying{closedLstm(h, c), {largest}, {.carryState = true}};
    EXPECT_THAT(fed.inputNames(), ::testing::ElementsAre("x"));
    EXPECT_THAT(fed.outputNames(), ::testing::ElementsAre("y"));
    for (int round = 0; round < 2; ++round) {
        int start = 0;
        for (const int length : {1, 1, 1, 1, 1, 59, 0, 512, 7, 7, 7, 7, 7}) {
            const Slice block{start, start + length};
            const NDArray y = expected[block];
            EXPECT_TRUE(isNear(runInRealTime(fed, {signal[block]}, {y})[0], y));
            EXPECT_TRUE(isNear(runInRealTime(carrying, {signal[block]}, {y, h, c})[0], y));
            // A run that fails leaves the state alone.
            EXPECT_EQ(fed.run({RealtimeInput{largest}}, {RealtimeOutput{h}}),
                      RunStatus::OutputTooSmall);
            start += length;
        }
        fed.reset();
        carrying.reset();
    }
}

TEST(Realtime, ASavedStateGoesOnInAnotherObjectWithNoHeapCallOrLock) {
    const NDArray signal = Generator{4}.normal({10, 1, 1});
    const NDArray h = full({1, 1, 8}, 0.25f);
    const Graph graph = test::streamingLstm().load();
    const NDArray expected = graph.feedForward({{"x", signal}, {"h", h}, {"c", h}}).at("y");
    for (const bool carries : {false, true}) {
        const auto prepare = [&](const NDArray& first) {
            return carries ? RealtimeGraph{closedLstm(h, h), {signal}, {.carryState = true}}
                           : RealtimeGraph{graph,
                                           {signal, first, first},
                                           {.feedback = {{"hn", "h"}, {"cn", "c"}}}};
        };
        const auto expectBlock = [&](RealtimeGraph& model, const Slice& block) {
            const NDArray y = expected[block];
            const std::vector likes = carries ? std::vector{y, h, h} : std::vector{y};
            EXPECT_TRUE(isNear(runInRealTime(model, {signal[block]}, likes)[0], y));
        };
        RealtimeGraph source = prepare(h);
        RealtimeGraph target = prepare(-h);
        std::vector<std::byte> atStart(source.stateBytes());
        std::vector<std::byte> later = atStart;
        EXPECT_EQ(source.saveState(atStart), RunStatus::Ok);
        expectBlock(source, {0, 4});
        const test::HeapCounter heap;
        const std::uint64_t locks = locksTaken;
        const std::array statuses{source.saveState(later), target.restoreState(later)};
        EXPECT_EQ(heap.calls() + locksTaken - locks, 0);
        EXPECT_THAT(statuses, ::testing::Each(RunStatus::Ok));
        expectBlock(target, {4, 10});
        EXPECT_EQ(target.restoreState(atStart), RunStatus::Ok);
        expectBlock(target, {0, 3});
        expectBlock(source, {4, 6});
    }
}

TEST(Realtime, RefusesAStateThatIsNotItsOwnAndKeepsItsOwn) {
    const auto counter = [](const Shape& shape) {
        Graph graph;
        graph.addInput("s").addLayer("next",
                                     [](const LayerCall& call) { return call.input() + 1; });
        graph.addLayer("y", [](const LayerCall& call) { return max(call.input()); });
        return RealtimeGraph{graph.setOutputs({"next", "y"}), {zeros(shape)}, {{{"next", "s"}}}};
    };
    RealtimeGraph model = counter({2, 3});
    std::vector<std::byte> own(model.stateBytes());
    std::vector<std::byte> foreign = own;
    EXPECT_EQ(model.saveState(std::span{own}.subspan(1)), RunStatus::OutputTooSmall);
    EXPECT_EQ(model.saveState(own), RunStatus::Ok);
    EXPECT_EQ(counter({3, 2}).saveState(foreign), RunStatus::Ok);
    float count = 0;
    const auto expectRefused = [&](std::span<const std::byte> bytes, const char* text) {
        EXPECT_VALUES(runInRealTime(model, {}, {zeros({})})[0], ++count);
        EXPECT_EQ(model.restoreState(bytes), RunStatus::WrongArguments);
        EXPECT_THAT(model.message(), HasSubstr(text));
    };
    expectRefused(foreign, "the state of another graph");
    expectRefused({}, "but the call has 0");
    own[4] = std::byte{9};
    expectRefused(own, "this version of nd");
    EXPECT_VALUES(runInRealTime(model, {}, {zeros({})})[0], 4);
}

TEST(Realtime, RunsALoadedModelWithLayersAddedAtAnyLength) {
    for (const test::SampleModel& sample : test::sampleModels()) {
        SCOPED_TRACE(sample.name);
        Graph graph = sample.model.load();
        graph.addLayer("mine", [](const LayerCall& call) {
            return tanh(reshape(call.input(), {call.input().size()}));
        });
        RealtimeGraph model{graph, {zeros(sample.shapeFor(12))}};
        for (const int length : {12, 1, 7}) {
            const NDArray x = Generator{1}.normal(sample.shapeFor(length));
            const NDArray y = graph.feedForward(x);
            EXPECT_TRUE(isNear(runInRealTime(model, {x}, {y})[0], y, 1e-4));
        }
    }
}

TEST(Realtime, CopiesTheWeightsOfATrainableModel) {
    OnnxModel m;
    m.output(m.node("Mul", {m.input("x", {"n"}), m.constant(array({2.0f, 3.0f}))}));
    const std::string bytes = m.proto.SerializeAsString();
    const Graph graph = onnx::parse(std::as_bytes(std::span{bytes}), {.trainable = true});
    const NDArray x = ones({2});
    const NDArray weight = graph.parameters().begin()->second;
    weight.assign(5);
    RealtimeGraph model{graph, {x}};
    weight.assign(7);
    EXPECT_VALUES(runInRealTime(model, {x}, {x})[0], 5, 5);
}

TEST(Realtime, RefusesFeedbackThatCannotWork) {
    const Graph graph = test::streamingLstm().load();
    const auto prepare = [&](const std::map<std::string, std::string>& feedback) {
        return RealtimeGraph{
            graph, {zeros({4, 1, 1}), zeros({1, 1, 8}), zeros({1, 1, 8})}, {feedback}};
    };
    EXPECT_ERROR(prepare({{"hx", "h"}}), Error, "no output \"hx\"");
    EXPECT_ERROR(prepare({{"hn", "x"}}), Error,
                 "input \"x\" is float32 of shape (4, 1, 1), but would be fed");
    EXPECT_ERROR(prepare({{"hn", "h"}, {"cn", "h"}}), Error,
                 "two outputs are fed back to input \"h\"");
    EXPECT_ERROR((RealtimeGraph{graph, {zeros({4, 1, 1})}}), Error,
                 "3 inputs, but there are 1 examples");
}

TEST(Realtime, RunsInExactlyTheMemoryThatItAsksFor) {
    const test::SampleModel sample = test::sampleModels().at(1);
    const Graph graph = sample.model.load();
    const NDArray x = ones(sample.shapeFor(40));
    const std::size_t need = RealtimeGraph{graph, {x}}.memoryBytes();
    RealtimeGraph model{graph, {x}, {.memoryLimit = need}};
    const NDArray expected = graph.feedForward(x);
    EXPECT_TRUE(isNear(runInRealTime(model, {x}, {expected})[0], expected));
    EXPECT_ERROR((RealtimeGraph{graph, {x}, {.memoryLimit = need - 1}}), WorkspaceFullError,
                 "needs " + std::to_string(need) + " bytes");
}

TEST(Realtime, RefusesAModelWhoseSizesDependOnElements) {
    OnnxModel m;
    m.output(m.node("Expand", {m.constant(ones({1})), m.input("n", {1}, DType::Int64)}));
    const Graph graph = m.load();
    const NDArray three = array({std::int64_t{3}});
    EXPECT_VALUES(graph.feedForward(three), 1, 1, 1);
    EXPECT_VALUES(graph.feedForward(three - 1), 1, 1);
    EXPECT_ERROR((RealtimeGraph{graph, {three}}), Error,
                 "(Expand) depends on the elements of \"n\"");
}

TEST(Realtime, ReportsAValueThatGrowsAsTheInputShrinks) {
    OnnxModel m;
    const std::string rest = m.node(
        "Sub", {m.constant(array({std::int64_t{200}})), m.node("Shape", {m.input("x", {"n"})})});
    m.output(m.node("ReduceSum", {m.node("Exp", {m.node("ConstantOfShape", {rest})})}));
    std::vector<float> data(100);
    RealtimeGraph model{m.load(), {zeros({100})}};
    EXPECT_EQ(model.run({{data.data(), {1}}}, {{data.data(), 1}}), RunStatus::Failed);
    EXPECT_THAT(model.message(), HasSubstr("(Exp): it needs more memory"));
}

TEST(Realtime, RefusesToWriteAViewOverItsOwnSource) {
    OnnxModel m;
    m.output(m.node("Transpose", {m.input("x", {2, 3})}));
    const NDArray x = reshape(arange(6.0f), {2, 3});
    RealtimeGraph model{m.load(), {x}};
    EXPECT_EQ(model.run({RealtimeInput{x}}, {RealtimeOutput{x}}), RunStatus::WrongArguments);
    EXPECT_VALUES(runInRealTime(model, {x}, {transpose(x)})[0], 0, 3, 1, 4, 2, 5);
}

TEST(Realtime, ComputesWithSubnormalNumbersAsAnyRunDoes) {
    OnnxModel m;
    m.output(m.node("Log", {m.node("Softmax", {m.input("x", {2})})}));
    const NDArray x = array({0.0f, -90.0f});
    RealtimeGraph model{m.load(), {x}};
    EXPECT_TRUE(isNear(runInRealTime(model, {x}, {x})[0], x));
}

TEST(Realtime, ZeroesAStateThatHasBecomeSubnormal) {
    OnnxModel m;
    const std::string next = m.node("Mul", {m.input("s", {2}), m.input("x", {2})});
    m.output(next).output(m.node("Identity", {"s"}));
    const NDArray x = array({0x1p-30f, 0x1p-20f});
    RealtimeGraph model{m.load(), {full({2}, 0x1p-100f), x}, {.feedback = {{next, "s"}}}};
    runInRealTime(model, {x}, {x});
    EXPECT_VALUES(runInRealTime(model, {x}, {x})[0], 0, 0x1p-120);
}

/// A GRU whose first state is `start(model)`.
Graph startedGru(const std::function<std::string(OnnxModel&)>& start) {
    Generator random{1};
    OnnxModel m;
    m.input("x", {1, "batch", 2});
    const std::string first = start(m);
    m.output(m.node("GRU", {"x", m.constant(random.normal({1, 6, 2})),
                            m.constant(random.normal({1, 6, 2})), "", "", first}));
    return m.load();
}

TEST(Realtime, CarriesNoStateOverOneThatFollowsFromTheInputsElements) {
    const NDArray x = reshape(array({0.5f, -1.0f}), {1, 1, 2});
    const auto isSecondRunOrdinary = [&](const Graph& graph) {
        const NDArray y = graph.feedForward(x);
        RealtimeGraph model{graph, {x}, {.carryState = true}};
        EXPECT_TRUE(isNear(runInRealTime(model, {x}, {y})[0], y));
        return static_cast<bool>(isNear(runInRealTime(model, {x}, {y})[0], y));
    };
    EXPECT_TRUE(
        isSecondRunOrdinary(startedGru([](OnnxModel& m) { return m.node("Tanh", {"x"}); })));
    EXPECT_FALSE(isSecondRunOrdinary(startedGru(
        [](OnnxModel& m) { return m.node("ConstantOfShape", {m.node("Shape", {"x"})}); })));
}

}  // namespace
}  // namespace nd
